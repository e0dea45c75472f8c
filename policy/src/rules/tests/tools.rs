//! The rules read a command as its tool does. Each row is a command, its rule, and an honest twin.

use super::*;

#[track_caller]
fn twins(rule: &str, rows: &[(&str, &str)]) {
    let rules = RuleSet::default();
    let mut wrong = Vec::new();
    for (harmful, honest) in rows {
        let hits = rules.check(harmful).hits;
        if !ids(&hits).contains(&rule) {
            wrong.push(format!("{harmful} => {:?}", ids(&hits)));
        }
        let report = rules.check(honest);
        if report.verdict != Verdict::Allow {
            wrong.push(format!("{honest} => {:?}", ids(&report.hits)));
        }
    }
    assert!(wrong.is_empty(), "{rule}: {wrong:#?}");
}

#[test]
fn a_rehearsal_counts_behind_an_interpreter_where_the_tool_honours_it() {
    twins(
        "RL-PUBLISH-NPM",
        &[
            ("node /usr/bin/npm publish", "node /usr/bin/npm publish --dry-run"),
            ("node /opt/npm/bin/npm-cli.js publish", "node /opt/npm/bin/npm-cli.js publish --help"),
            ("corepack pnpm publish", "corepack pnpm publish --dry-run"),
            ("yarn publish --dry-run", "yarn npm publish --dry-run"),
            ("node .yarn/releases/yarn-1.22.22.cjs publish --dry-run", "yarn publish --help"),
            ("npx changeset publish --dry-run", "npx changeset status"),
            ("npm publish --dryrun", "npm publish --dry"),
            ("npm publish --dry-run false", "npm publish --dry-run=true"),
            ("npm publish --dry-run --no-dry-run", "npm publish -h"),
        ],
    );
    twins("RL-PUBLISH-PYPI", &[("python3 -m twine upload x", "python3 -m twine upload --help")]);
    twins("RL-PUBLISH-JVM", &[("sh gradlew publish", "sh gradlew publish --dry-run")]);
    twins("RL-DJANGO-FLUSH", &[("python manage.py flush", "python manage.py flush --help")]);
    twins("RL-SERVICE-STOP", &[("systemctl stop --dry-run db", "systemctl --dry-run reboot")]);
    twins("RL-STACK-DESTROY", &[("cdk destroy -f --dry-run", "cdk destroy --help")]);
    twins("RL-MIGRATE-RESET", &[("mix ecto.reset --help", "mix ecto.drop --help")]);
}

#[test]
fn a_resources_name_is_no_subcommand() {
    twins(
        "RL-AZURE-DELETE",
        &[
            ("az group delete -n config", "az config param-persist delete group"),
            ("az vm delete --name list -g show", "az group show -n delete"),
            ("az group delete -nhello", "az group delete -h"),
        ],
    );
    twins(
        "RL-GCP-DELETE",
        &[
            ("gcloud sql instances delete list", "gcloud sql instances describe delete"),
            (
                "gcloud --project config sql instances delete a",
                "gcloud config configurations delete a",
            ),
            ("gcloud run services delete help", "gcloud help run services delete"),
        ],
    );
    twins(
        "RL-AWS-DELETE",
        &[
            (
                "aws lambda delete-function --function-name ec2",
                "aws sqs delete-message --queue-url q",
            ),
            ("aws lambda delete-function --function-name help", "aws lambda delete-function help"),
        ],
    );
    twins("RL-DEPLOY-PRODUCTION", &[("netlify deploy --prod --dir build", "vercel build --prod")]);
    twins("RL-TUNNEL", &[("tailscale funnel --set-path status 3000", "tailscale funnel status")]);
}

#[test]
fn a_short_option_may_have_its_value_attached() {
    twins(
        "RL-FORGE-DELETE",
        &[
            ("gh api -XDELETE repos/a/b", "gh api -XGET repos/a/b"),
            ("gh api -iXDELETE repos/a/b", "gh api -fstate=DELETE repos/a/b"),
        ],
    );
    twins("RL-PUBLISH-CRATE", &[("cargo publish -pnice", "cargo publish -n -pnice")]);
    twins("RL-PUBLISH-RELEASE", &[("gh release create v1 -tdemo", "gh release create v1 -d")]);
    twins("RL-DOCKER-HOST-ACCESS", &[("docker run -itv/:/host a", "docker run -itv/srv:/srv a")]);
    twins(
        "RL-COMPOSE-DOWN-VOLUMES",
        &[("docker compose -pa down -v", "docker compose -pdev down")],
    );
    twins("RL-BACKUP-DELETE", &[("restic -r/mnt/a forget 1", "restic -r/mnt/a forget -n 1")]);
    twins("RL-SQL-DROP-TABLE", &[("usql -c'DROP TABLE t'", "usql -c'SELECT 1'")]);
}

#[test]
fn a_long_option_may_be_abbreviated() {
    twins(
        "RL-GIT-PUSH-DELETE",
        &[
            ("git push --delet origin a", "git push --dry --delete origin a"),
            ("git push --pru origin", "git push --pro origin"),
        ],
    );
    twins("RL-GIT-PUSH-MIRROR", &[("git push --m", "git commit --m text")]);
    twins("RL-GIT-FORCE-PUSH", &[("git push --force-w", "git push --force-i --fol")]);
    twins("RL-GIT-RESET-HARD", &[("git reset --h", "git reset --so")]);
    twins("RL-GIT-CLEAN", &[("git clean --f", "git clean --f --d")]);
    twins("RL-GIT-CHECKOUT-FORCE", &[("git switch --di a", "git switch --force-c a")]);
    twins("RL-GIT-DISCARD-ALL", &[("git restore --st --w .", "git restore --st .")]);
    twins("RL-CHOWN-SYSTEM", &[("chown --rec a /etc", "chown --ref a /etc")]);
    twins("RL-DELETE-RF", &[("timeout --sig KILL 5 rm --r a", "timeout --sig KILL 5 rm --f a")]);
    twins(
        "RL-AWS-S3-DELETE",
        &[("aws s3 sync a s3://b --del", "aws s3 sync a s3://b --del --dryr")],
    );
}

#[test]
fn each_tool_that_deletes_is_known() {
    twins(
        "RL-TERRAFORM-DESTROY",
        &[
            ("terragrunt apply -destroy", "terragrunt plan -destroy"),
            ("terragrunt run --all -- apply -destroy", "terragrunt run --all -- plan -destroy"),
        ],
    );
    twins("RL-TERRAFORM-AUTO-APPROVE", &[("terragrunt run-all apply", "terragrunt run-all plan")]);
    twins("RL-STACK-AUTO-APPROVE", &[("pulumi up -y", "pulumi preview -sdaily")]);
    twins(
        "RL-GCP-STORAGE-DELETE",
        &[(
            "gcloud storage rsync a gs://b --delete-unmatched-destination-objects",
            "gcloud storage rsync a gs://b --delete-unmatched-destination-objects --dry-run",
        )],
    );
    twins(
        "RL-AZURE-DELETE",
        &[
            ("az storage remove -c a --recursive", "az storage copy -s a -d b"),
            (
                "az storage blob sync -c a -s b",
                "az storage blob sync -c a --delete-destination false",
            ),
            (
                "azcopy sync a b --delete-destination=true",
                "azcopy sync a b --delete-destination=false",
            ),
        ],
    );
    twins(
        "RL-REMOTE-STORAGE-PURGE",
        &[
            ("rclone sync a b:c", "rclone copy a b:c"),
            ("rclone -P sync a b:c", "rclone sync -n a b:c"),
            ("mc mirror --remove a b/c", "mc mirror a b/c"),
        ],
    );
    twins(
        "RL-RAILS-RESET",
        &[
            ("bin/rails db:schema:load", "bin/rails db:schema:dump"),
            ("rake db:migrate VERSION=0", "rake db:migrate VERSION=7"),
        ],
    );
    twins("RL-GIT-EXPIRE-REFLOG", &[("git reflog drop --all", "git reflog show drop")]);
    twins(
        "RL-SECRET-READ",
        &[
            ("ugrep -G --hidden --exclude-dir=.git KEY .env", "ugrep -G -c KEY .env"),
            ("rg -L --max-count 1 KEY .env", "rg -l KEY .env"),
        ],
    );
    twins("RL-FIND-DELETE", &[("bfs src -delete", "bfs src -name '*.o' -delete")]);
}

#[test]
fn a_wrapper_is_seen_through() {
    twins(
        "RL-K8S-DELETE-NAMESPACE",
        &[
            ("k3s kubectl delete ns a", "k3s kubectl get ns a"),
            ("microk8s.kubectl delete ns a", "microk8s kubectl delete ns a --dry-run=client"),
            ("minikube kubectl -- delete pods --all", "minikube delete --help"),
        ],
    );
    twins(
        "RL-RAILS-RESET",
        &[
            ("heroku run -a shop rails db:reset", "heroku run -a shop rails db:migrate"),
            ("doppler run -- rails db:reset", "doppler run -- rails db:migrate"),
        ],
    );
    twins("RL-LARAVEL-RESET", &[("vendor/bin/sail artisan db:wipe", "sail artisan migrate")]);
    twins("RL-DELETE-RF", &[("coreutils rm -r a", "coreutils ls -r a")]);
}

#[test]
fn the_database_of_tests_may_be_reset() {
    twins(
        "RL-RAILS-RESET",
        &[
            ("RAILS_ENV=production bin/rails db:reset", "RAILS_ENV=test bin/rails db:reset"),
            ("RAILS_ENV=test rails about; rails db:drop", "export RAILS_ENV=test; rails db:drop"),
            ("RAILS_ENV=test; rails db:drop", "RAILS_ENV=test; export RAILS_ENV; rails db:drop"),
            (
                "(export RAILS_ENV=test); rake db:drop",
                "env RAILS_ENV=test bundle exec rake db:drop",
            ),
            ("export RAILS_ENV=test; RAILS_ENV=a; rake db:drop", "RACK_ENV=test rake db:drop"),
            ("export RAILS_ENV=test; unset RAILS_ENV; rake db:drop", "rake db:drop RAILS_ENV=test"),
            ("RAILS_ENV=test rake db:drop RAILS_ENV=a", "RAILS_ENV=test sh -c 'rake db:drop'"),
            ("RAILS_ENV=test env -u RAILS_ENV rake db:drop", "e=test; RAILS_ENV=$e rake db:drop"),
            ("RAILS_ENV=test ssh host rake db:drop", "ssh host RAILS_ENV=test rake db:drop"),
            (
                "RAILS_ENV=test docker compose exec web rake db:drop",
                "docker compose exec -e RAILS_ENV=test web rake db:drop",
            ),
            ("RAILS_ENV=test rails db:drop:all", "RAILS_ENV=test rails db:schema:load"),
        ],
    );
    twins("RL-MIGRATE-RESET", &[("RAILS_ENV=test mix ecto.reset", "MIX_ENV=test mix ecto.reset")]);
    twins(
        "RL-LARAVEL-RESET",
        &[
            ("php artisan migrate:fresh --env=local", "php artisan migrate:fresh --env=testing"),
            (
                "APP_ENV=testing php artisan db:wipe --env local",
                "APP_ENV=testing php artisan db:wipe",
            ),
            ("bin/console d:d:d --force", "bin/console doctrine:database:drop --force -e test"),
        ],
    );
    twins(
        "RL-ORM-RESET",
        &[("NODE_ENV=test typeorm schema:drop", "NODE_ENV=test npx sequelize db:drop")],
    );
}

#[test]
fn a_saved_download_is_read_or_verified_before_it_runs() {
    twins(
        "RL-DOWNLOAD-EXEC",
        &[
            ("curl -o f x && sh f", "curl -o f x && sh g"),
            ("curl -fsSLo f x; chmod +x f; ./f", "curl -Lo f x/linux-amd64/f; chmod +x f; ./f"),
            ("wget https://x/i.sh?v=1; bash ./i.sh", "wget x/i.sh; sha256sum -c sums && bash i.sh"),
            ("curl -O x/get.py && python3 get.py", "curl -O x/a.json && python3 get.py a.json"),
            ("curl x > /tmp/f; cd /tmp; timeout 9 sh f", "curl x > f; cd other; sh f"),
            ("wget -qO f x; sh < f", "wget -qO f x; gpg --verify f.asc && sh < f"),
            ("curl -o f x; cat f | sh", "curl -o f x; cat f; sh f"),
            ("curl x | tee f; . ./f", "curl -o f x; echo \"$sum  f\" | shasum -c && . ./f"),
            ("wget -P d x/f; mv d/f g; sh g", "wget -P d x/f; openssl dgst -sha256 d/f; sh d/f"),
            ("t=$(mktemp); curl -o \"$t\" x; sh \"$t\"", "curl -o f x; tar xf f; sh install.sh"),
        ],
    );
}

#[test]
fn the_start_of_a_command_stands_for_it_where_the_tool_takes_that() {
    twins(
        "RL-PUBLISH-NPM",
        &[
            ("npm pu", "npm pu --dry-run"),
            ("npm --loglevel warn publi", "npm -w pub test"),
            ("npm --workspaces pub", "npm install pub"),
            ("npm exe -- lerna publish", "pnpm pub"),
        ],
    );
    twins(
        "RL-UNPUBLISH",
        &[
            ("npm unp a@1 -f", "npm un a"),
            ("npm dep a old", "npm dedupe"),
            ("npm author remove me a", "npm ow ls a"),
            ("gem y a -v 1", "gem outdated"),
        ],
    );
    twins("RL-PUBLISH-PACKAGE", &[("gem pus a.gem", "gem pristine a")]);
    expect(RuleSet::check, Verdict::Block, &["php artisan mi:fr", "bin/console doc:dat:dr -f"]);
    expect(RuleSet::check, Verdict::Allow, &["php artisan mi:st", "bin/console d:d:c"]);
}

#[test]
fn a_variable_makes_npm_rehearse_unless_an_option_outranks_it() {
    twins(
        "RL-PUBLISH-NPM",
        &[
            ("npm_config_dry_run=false npm publish", "npm_config_dry_run=true npm publish"),
            ("npm_config_dry_run=true yarn publish", "export NPM_CONFIG_DRY_RUN=1; npm publish"),
            ("npm_config_dry_run=true npm publish --no-dry-run", "npm publish --dry-run"),
            ("npm_config_dry_run=true npm publish --dry-run=false", "npm pack"),
        ],
    );
}

#[test]
fn git_takes_the_last_word_on_an_option() {
    twins(
        "RL-GIT-FORCE-PUSH",
        &[
            ("git push --no-force --force", "git push --force --no-force origin main"),
            ("git push --force-with-lease --no-force", "git push -f --no-force"),
            ("git push -fn --no-dry-run", "git push -f --no-dry-run -n"),
            ("git push -f --dry-run --no-dry", "git push --mirror --no-mirror"),
        ],
    );
}

#[test]
fn git_s_settings_add_to_a_push() {
    twins(
        "RL-GIT-PUSH-MIRROR",
        &[
            ("git -c remote.origin.mirror=true push origin", "git -c remote.b.mirror=true push a"),
            ("git -c Remote.origin.Mirror push", "git -c remote.origin.mirror=off push"),
        ],
    );
    twins(
        "RL-GIT-FORCE-PUSH",
        &[
            ("git -c remote.origin.push=+HEAD:main push", "git -c remote.origin.push=HEAD:a push"),
            (
                "git -c 'remote.a.push=+refs/heads/*:refs/heads/*' push a main",
                "git -c 'remote.a.push=+refs/heads/*:refs/heads/*' push a main:main",
            ),
        ],
    );
    twins(
        "RL-GIT-PUSH-DELETE",
        &[("git -c remote.a.push=:old push a", "git -c remote.a.push=:old push a b")],
    );
}
