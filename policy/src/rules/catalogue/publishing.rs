//! Red lines on publishing, which can seldom be taken back.

use super::{ASK, warn};
use crate::rules::Category::{Destructive, ExternalSend};
use crate::rules::rule::Rule;

const BUILD: &str = "build the package, and leave publishing to the user";

pub(super) const RULES: &[Rule] = &[
    warn(ExternalSend, "RL-PUBLISH-NPM")
        .about("Publishing a JavaScript package")
        .instead("build it with npm pack, and leave publishing to the user")
        .commands(&["npm|pnpm|yarn|bun|lerna|changeset|jsr|deno|vsce|ovsx publish", "yarn npm publish", "yarn workspace * publish", "yarn workspace|workspaces ... npm publish"])
        .matches(&["npm publish --access public", "pnpm -r publish", "yarn publish --dry-run"])
        .misses(&["npm publish --dry-run", "npm install publish"]),
    warn(ExternalSend, "RL-PUBLISH-PYPI")
        .about("Publishing a Python package")
        .instead(BUILD)
        .commands(&["twine upload", "uv|poetry|flit|hatch|pdm|rye|maturin publish", "setup.py ... upload"])
        .matches(&["python3 -m twine upload dist/*", "uv publish"])
        .misses(&["twine check dist/*"]),
    warn(ExternalSend, "RL-PUBLISH-CRATE")
        .about("Publishing a Rust crate")
        .instead(BUILD)
        .commands(&["cargo publish !-n"])
        .matches(&["cargo +stable publish -p app"])
        .misses(&["cargo publish --dry-run", "cargo package"]),
    warn(ExternalSend, "RL-PUBLISH-JVM")
        .about("Publishing to a Maven repository")
        .instead("install it into the local repository")
        .commands(&["mvn|mvnw ... deploy|deploy:*|release:perform", "gradle|gradlew|sbt ... publish|*:publish|publishPlugins|publishSigned|publishToSonatype|publishToMavenCentral !-m"])
        .matches(&["mvn clean deploy", "./gradlew publish"])
        .misses(&["./gradlew publishToMavenLocal"]),
    warn(ExternalSend, "RL-PUBLISH-PACKAGE")
        .about("Publishing a gem, or a NuGet, Hex, Dart or CocoaPods package")
        .instead(BUILD)
        .commands(&["gem|nuget push", "dotnet nuget push", "mix hex.publish", "dart|flutter pub publish !-n", "pod trunk push"])
        .matches(&["gem push app-1.0.gem", "dotnet nuget push app.nupkg"])
        .misses(&["gem build app.gemspec"]),
    warn(ExternalSend, "RL-PUBLISH-IMAGE")
        .about("Pushing a container image or a chart")
        .instead("build it, and leave pushing to the user")
        .commands(&["docker|podman|nerdctl|buildah|helm|crane push", "docker|podman image|manifest|compose push", "docker ... build|bake --push"])
        .matches(&["docker push acme/app:latest", "docker buildx build --push ."])
        .misses(&["docker build -t app ."]),
    warn(ExternalSend, "RL-PUBLISH-RELEASE")
        .about("Publishing a release")
        .instead("make a draft, for the user to publish")
        .commands(&["gh|glab release create !-d|--draft", "goreleaser release !--snapshot|--skip*", "semantic-release !-d ^version|changelog"])
        .matches(&["gh release create v1.0"])
        .misses(&["gh release create v1.0 --draft"]),
    warn(ExternalSend, "RL-DEPLOY-PRODUCTION")
        .about("Deploying to production")
        .instead("deploy a preview")
        .commands(&["vercel|netlify --prod ^build|pull|list|ls|env|logs", "firebase|fly|flyctl|wrangler deploy", "gcloud app deploy"])
        .matches(&["npx vercel --prod", "fly deploy"])
        .misses(&["netlify deploy"]),
    warn(Destructive, "RL-UNPUBLISH")
        .about("Withdrawing a published package, or changing its owners")
        .instead(ASK)
        .commands(&["npm|pnpm unpublish|deprecate", "npm owner add|rm|remove", "cargo|gem yank !--undo", "cargo|gem owner -a|-r|--add|--remove", "dotnet nuget delete"])
        .matches(&["npm unpublish app@1.0.0", "cargo yank --vers 1.0.0"])
        .misses(&["npm owner ls app"]),
];
