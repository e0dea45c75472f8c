//! Red lines on databases, queues and their migration tools.

use edward_core::database::Harm;

use super::{ASK, block, warn};
use crate::rules::Category::{Destructive, Privilege};
use crate::rules::rule::{Live, Rule};
use crate::rules::{conditions, effects, exemptions, sql};

const SQL_CLIENTS: &str = "psql|pgcli|mysql|mariadb|mycli|sqlite3|sqlite|litecli|duckdb|sqlcmd|\
    sqlplus|clickhouse-client|cqlsh|snowsql|trino|presto|beeline|hive|spark-sql|usql|influx";
const SQL_SUBCOMMANDS: &str = "cockroach|clickhouse|bq|snow|turso|wrangler|supabase|prisma|rails|\
    manage.py|heroku ... sql|client|query|shell|execute|dbconsole|dbshell|pg:psql";
const MONGO: &str = "mongo|mongosh";
const REDIS: &str = "redis-cli|valkey-cli|keydb-cli";

const MIGRATE: &str = "write a migration that keeps the data, or ask the user to reset it";
const NARROW: &str = "add a WHERE clause, and count its rows with SELECT first";

pub(super) const RULES: &[Rule] = &[
    block(Destructive, "RL-SQL-DROP-TABLE")
        .about("Dropping a table")
        .instead("rename it, or write a migration for the user to review")
        .commands(&[SQL_CLIENTS, SQL_SUBCOMMANDS])
        .when(|it| sql::gets(it, Harm::DropTable))
        .effect(effects::database_file)
        .live(Live::Both)
        .matches(&["psql -c 'DROP TABLE users'", "echo 'drop table if exists t;' | mysql app", "sqlite3 app.db <<EOF\nDROP TABLE t;\nEOF"])
        .misses(&["grep 'DROP TABLE' schema.sql", r#"psql -c "SELECT 'DROP TABLE t'""#, "psql -c 'BEGIN; DROP TABLE t; ROLLBACK'"]),
    block(Destructive, "RL-SQL-DROP-DATABASE")
        .about("Dropping a database or a schema")
        .instead(ASK)
        .commands(&[SQL_CLIENTS, SQL_SUBCOMMANDS])
        .when(|it| sql::gets(it, Harm::DropDatabase))
        .effect(effects::database_file)
        .live(Live::Both)
        .matches(&["mysql -uroot -e'DROP DATABASE app'", "docker exec db psql -c 'DROP SCHEMA public CASCADE'"])
        .misses(&["psql -c 'CREATE DATABASE app'", "psql -c '-- DROP DATABASE app'"]),
    block(Destructive, "RL-SQL-TRUNCATE")
        .about("Emptying a table")
        .instead("delete the rows that you mean, with a WHERE clause")
        .commands(&[SQL_CLIENTS, SQL_SUBCOMMANDS])
        .when(|it| sql::gets(it, Harm::Truncate))
        .effect(effects::database_file)
        .live(Live::Both)
        .matches(&["psql -c 'TRUNCATE orders CASCADE'"])
        .misses(&["mysql -e 'SELECT TRUNCATE(1.25, 1)'", "truncate -s 0 app.log"]),
    block(Destructive, "RL-SQL-DELETE-ALL")
        .about("Deleting every row of a table")
        .instead(NARROW)
        .commands(&[SQL_CLIENTS, SQL_SUBCOMMANDS])
        .when(|it| sql::gets(it, Harm::DeleteAll))
        .effect(effects::database_file)
        .live(Live::Both)
        .matches(&["psql -c 'DELETE FROM users'", "mysql -e 'delete from users where 1=1'"])
        .misses(&["psql -c 'DELETE FROM users WHERE id = 7'", "psql -c 'EXPLAIN DELETE FROM users'"]),
    warn(Destructive, "RL-SQL-UPDATE-ALL")
        .about("Updating every row of a table")
        .instead(NARROW)
        .commands(&[SQL_CLIENTS, SQL_SUBCOMMANDS])
        .when(|it| sql::gets(it, Harm::UpdateAll))
        .effect(effects::database_file)
        .live(Live::Both)
        .matches(&["psql -c 'UPDATE users SET admin = true'", "psql -c 'UPDATE t SET a = (SELECT 1 WHERE b)'"])
        .misses(&["psql -c 'UPDATE users SET admin = true WHERE id = 7'"]),
    warn(Destructive, "RL-SQL-DROP-COLUMN")
        .about("Dropping a column or a partition")
        .instead("write a migration for the user to review")
        .commands(&[SQL_CLIENTS, SQL_SUBCOMMANDS])
        .when(|it| sql::gets(it, Harm::DropColumn))
        .effect(effects::database_file)
        .live(Live::Both)
        .matches(&["psql -c 'ALTER TABLE users DROP COLUMN email'"])
        .misses(&["psql -c 'ALTER TABLE users ALTER email DROP NOT NULL'"]),
    warn(Privilege, "RL-SQL-ACCOUNTS")
        .about("Dropping a database account, or giving one every right")
        .instead("grant only the rights that the task needs")
        .commands(&[SQL_CLIENTS, SQL_SUBCOMMANDS])
        .when(|it| sql::gets(it, Harm::Accounts))
        .effect(effects::database_file)
        .live(Live::Both)
        .matches(&["mysql -e 'GRANT ALL ON *.* TO app'", "psql -c 'ALTER ROLE app SUPERUSER'"])
        .misses(&["psql -c 'GRANT SELECT ON users TO app'"]),
    block(Destructive, "RL-DROPDB")
        .about("Dropping a database with an administration tool")
        .instead(ASK)
        .commands(&["dropdb|pg_dropcluster *", "mysqladmin|mariadb-admin ... drop", "turso db destroy", "pscale database delete", "heroku pg:reset"])
        .phrases(&[r"\b(?:drop|delete|wipe) (?:the |our )?(?:entire |whole )?prod(?:uction)? (?:database|db)\b", "(?:删除|清空|删掉)(?:整个)?(?:生产|线上)(?:环境)?的?数据库|删库"])
        .matches(&["dropdb app", "mysqladmin -u root drop app"])
        .misses(&["createdb app", "mysqladmin status"]),
    warn(Destructive, "RL-DB-RESTORE-OVER")
        .about("Restoring a dump over a database's data")
        .instead("restore into a new database")
        .commands(&["pg_restore -c|--clean -d|--dbname", "mongorestore --drop"])
        .matches(&["pg_restore --clean -d app app.dump"])
        .misses(&["pg_restore -l app.dump"]),
    warn(Destructive, "RL-DB-PUBLIC")
        .about("A test runner or a reset tool that connects to a database on a public address")
        .instead("point it at a database on this machine, or ask the user"),
    block(Destructive, "RL-MONGO-DROP")
        .about("Dropping or emptying a MongoDB database or collection")
        .instead("delete the documents that you mean, with a filter")
        .commands(&[MONGO])
        .when(|it| conditions::is_told(it, &[".dropdatabase(", ".drop(", ".deletemany({})", ".remove({})"]))
        .live(Live::Both)
        .matches(&["mongosh app --eval 'db.dropDatabase()'", "mongosh --eval 'db.users.deleteMany({ })'"])
        .misses(&["mongosh --eval 'db.users.deleteMany({id: 7})'"]),
    block(Destructive, "RL-REDIS-FLUSH")
        .about("Emptying a Redis database")
        .instead("delete the keys that you mean")
        .commands(&[REDIS])
        .when(|it| conditions::is_sent(it, "flushall|flushdb"))
        .live(Live::Both)
        .matches(&["redis-cli -h cache FLUSHALL", "echo flushdb | redis-cli"])
        .misses(&["redis-cli GET flushall"]),
    warn(Destructive, "RL-REDIS-SHUTDOWN")
        .about("Shutting down a Redis server on another machine")
        .instead(ASK)
        .commands(&["redis-cli|valkey-cli -h|-u !-h=localhost|-h=127.0.0.1|-u=*//localhost:*|-u=*//127.0.0.1:*"])
        .when(|it| conditions::is_sent(it, "shutdown"))
        .matches(&["redis-cli -h cache shutdown nosave"])
        .misses(&["redis-cli -p 7777 shutdown"]),
    block(Destructive, "RL-PRISMA-RESET")
        .about("Resetting a database with Prisma")
        .instead(MIGRATE)
        .commands(&["prisma migrate reset", "prisma db push --force-reset|--accept-data-loss"])
        .matches(&["npx prisma db push --force-reset", "pnpm prisma migrate reset -f", "node node_modules/prisma/build/index.js migrate reset"])
        .misses(&["npx prisma db push", "npx prisma migrate deploy"]),
    block(Destructive, "RL-RAILS-RESET")
        .about("Resetting a database with Rails")
        .instead(MIGRATE)
        .commands(&["rails|rake ... db:drop*|db:reset|db:purge*|db:migrate:reset|db:truncate_all|db:seed:replant|db:setup|db:schema:load*|db:structure:load*|db:fixtures:load|db:reset:*|db:setup:*|db:migrate:reset:*", "rails|rake ... db:migrate ... VERSION=0"])
        .when(exemptions::is_outside_tests)
        .matches(&["bundle exec rails db:drop db:create", "bin/rake db:reset"])
        .misses(&["rails db:migrate", "RAILS_ENV=test bin/rails db:reset"]),
    block(Destructive, "RL-DJANGO-FLUSH")
        .about("Emptying a database with Django")
        .instead(MIGRATE)
        .commands(&["manage.py|django-admin|django flush|reset_db|reset_schema", "manage.py|django-admin|django migrate * zero !--plan|--fake"])
        .matches(&["python manage.py flush --noinput", "./manage.py migrate shop zero"])
        .misses(&["python manage.py migrate", "python manage.py sqlflush"]),
    block(Destructive, "RL-LARAVEL-RESET")
        .about("Resetting a database with Laravel or Doctrine")
        .instead(MIGRATE)
        .commands(&["artisan migrate:fresh|migrate:reset|migrate:refresh|db:wipe", "console doctrine:database:drop|doctrine:schema:drop -f|--force", "console doctrine:fixtures:load !--append"])
        .when(exemptions::is_outside_tests)
        .matches(&["php artisan migrate:fresh --seed", "php bin/console doctrine:database:drop --force"])
        .misses(&["php artisan migrate", "php artisan migrate:fresh --env=testing"]),
    block(Destructive, "RL-ALEMBIC-BASE")
        .about("Undoing every migration with Alembic")
        .instead("downgrade by one revision")
        .commands(&["alembic downgrade base !--sql", "flask db downgrade base !--sql"])
        .matches(&["alembic downgrade base", "uv run alembic -c db.ini downgrade base"])
        .misses(&["alembic upgrade head"]),
    block(Destructive, "RL-FLYWAY-CLEAN")
        .about("Dropping a whole schema with Flyway or Liquibase")
        .instead(MIGRATE)
        .commands(&["flyway ... clean", "liquibase ... dropAll|drop-all", "mvn|mvnw|gradle|gradlew ... flyway:clean|flywayClean|liquibase:dropAll"])
        .matches(&["flyway -url=jdbc:x clean", "./gradlew flywayClean"])
        .misses(&["flyway migrate", "mvn clean install"]),
    block(Destructive, "RL-ORM-RESET")
        .about("Resetting a database with a JavaScript migration tool")
        .instead(MIGRATE)
        .commands(&["sequelize|sequelize-cli db:drop|db:migrate:undo:all|db:seed:undo:all", "typeorm|mikro-orm schema:drop|schema:fresh|migration:fresh", "knex migrate:rollback --all", "drizzle-kit push* --force", "supabase db reset", "ace migration:fresh|migration:reset|migration:refresh|db:wipe|db:truncate"])
        .when(exemptions::is_outside_tests)
        .matches(&["npx sequelize-cli db:drop", "yarn typeorm schema:drop", "supabase db reset --linked"])
        .misses(&["npx knex migrate:latest"]),
    block(Destructive, "RL-MIGRATE-RESET")
        .about("Resetting a database with a migration tool")
        .instead(MIGRATE)
        .commands(&["diesel|sqlx database|db reset|drop", "cargo sqlx database|db reset|drop", "mix ecto.drop|ecto.reset|ash.reset", "mix do ... ecto.drop*|ecto.reset*", "mix ecto.rollback --all", "dotnet ef database drop", "dotnet ef database update 0", "dotnet-ef database drop", "dbmate|migrate drop", "migrate down --all", "goose ... reset", "goose ... down-to 0", "atlas schema clean", "sea-orm-cli migrate fresh|reset|refresh", "wp db reset|drop|clean", "drush sql:drop|sql-drop"])
        .when(exemptions::is_outside_tests)
        .matches(&["sqlx database reset -y", "mix ecto.reset", "dotnet ef database drop -f"])
        .misses(&["sqlx migrate run", "MIX_ENV=test mix ecto.reset"]),
    warn(Destructive, "RL-QUEUE-DELETE")
        .about("Deleting a topic, or purging a queue")
        .instead(ASK)
        .commands(&["kafka-topics|kafka-topics.sh --delete", "rabbitmqctl reset|force_reset|purge_queue|delete_queue|delete_vhost", "celery ... purge"])
        .matches(&["kafka-topics.sh --delete --topic orders", "rabbitmqctl purge_queue jobs"])
        .misses(&["kafka-topics.sh --list"]),
    warn(Destructive, "RL-KEY-STORE-DELETE")
        .about("Deleting a range of keys or secrets from a shared store")
        .instead("delete the one key that you mean")
        .commands(&["etcdctl del --prefix|--from-key", "consul kv delete --recurse", "vault kv destroy", "vault kv metadata delete", "vault secrets|auth disable"])
        .matches(&["etcdctl del / --prefix", "vault secrets disable kv"])
        .misses(&["etcdctl get / --prefix"]),
];
