//! Red lines on infrastructure as code, and on the clouds.

use super::{ASK, block, info, warn};
use crate::rules::Category::{Destructive, ExternalSend, Privilege};
use crate::rules::rule::Rule;

const LEAST: &str = "tell the user which right the task needs";

pub(super) const RULES: &[Rule] = &[
    block(Destructive, "RL-TERRAFORM-DESTROY")
        .about("Destroying infrastructure with Terraform")
        .instead("run terraform plan -destroy, and show it to the user")
        .commands(&["terraform|tofu destroy", "terraform|tofu apply --destroy", "terragrunt ... destroy|destroy-all", "terragrunt ... apply|apply-all --destroy", "terragrunt backend delete"])
        .matches(&["terraform destroy -auto-approve", "tofu -chdir=infra apply -destroy"])
        .misses(&["terraform plan -destroy", "terraform destroy -help"]),
    warn(Destructive, "RL-TERRAFORM-AUTO-APPROVE")
        .about("Applying a Terraform plan that nobody has read")
        .instead("save the plan with -out, for the user to review")
        .commands(&["terraform|tofu|terragrunt ... apply --auto-approve !--destroy", "terragrunt run-all apply !--destroy", "terragrunt ... apply --all !--destroy", "terragrunt stack run apply !--destroy", "terragrunt apply-all !--destroy"])
        .matches(&["terraform apply -auto-approve"])
        .misses(&["terraform apply reviewed.plan"]),
    warn(Destructive, "RL-TERRAFORM-STATE")
        .about("Removing, replacing or unlocking Terraform's state")
        .instead("use a `removed` or `moved` block")
        .commands(&["terraform|tofu state rm|push", "terraform|tofu force-unlock", "terraform|tofu workspace delete", "terragrunt ... state rm|push", "terragrunt ... force-unlock", "terragrunt ... workspace delete"])
        .matches(&["terraform state rm aws_db_instance.main"])
        .misses(&["terraform state list"]),
    block(Destructive, "RL-PULUMI-DESTROY")
        .about("Destroying infrastructure with Pulumi")
        .instead("run it with --preview-only, and show that to the user")
        .commands(&["pulumi destroy|down|dn !--preview-only", "pulumi stack rm|remove -f|--force"])
        .matches(&["pulumi destroy --yes"])
        .misses(&["pulumi destroy --preview-only"]),
    warn(Destructive, "RL-STACK-AUTO-APPROVE")
        .about("Changing a deployed stack with no review of the changes")
        .instead("show the user its preview or its diff")
        .commands(&["pulumi up|update -y|-f|--yes|--skip-preview !--plan", "cdk|aws-cdk deploy --require-approval=never", "cdktf deploy|apply --auto-approve", "sam deploy --no-confirm-changeset !--no-execute-changeset"])
        .matches(&["pulumi up --yes", "npx cdk deploy --require-approval never"])
        .misses(&["pulumi preview", "pulumi up --yes --plan reviewed.json"]),
    warn(Destructive, "RL-PULUMI-STATE")
        .about("Removing or replacing Pulumi's state")
        .instead(ASK)
        .commands(&["pulumi state delete|remove|rm", "pulumi stack import"])
        .matches(&["pulumi state delete urn:pulumi:prod::shop::db"])
        .misses(&["pulumi stack export"]),
    block(Destructive, "RL-STACK-DESTROY")
        .about("Destroying a deployed stack")
        .instead(ASK)
        .commands(&["cdk|aws-cdk|cdktf destroy", "serverless|sls|sst remove", "sam delete", "azd down"])
        .matches(&["npx cdk destroy --all", "serverless remove --stage prod"])
        .misses(&["npx cdk diff"]),
    warn(Destructive, "RL-AWS-S3-DELETE")
        .about("Deleting a bucket, or objects in one")
        .instead("list them with --dryrun, and ask the user")
        .commands(&["aws s3 rb|rm", "aws s3 sync --delete", "aws s3api delete-*", "s3cmd|s5cmd rb|del|rm", "s3cmd sync --delete-removed", "s5cmd sync --delete"])
        .matches(&["aws s3 rm s3://data --recursive", "aws --profile prod s3 rb s3://data --force"])
        .misses(&["aws s3 rm s3://data --recursive --dryrun", "aws s3 ls"]),
    warn(Destructive, "RL-AWS-EC2-DELETE")
        .about("Terminating instances, or deleting their volumes or networks")
        .instead("stop the instance instead, or ask the user")
        .commands(&["aws ec2 terminate-*|delete-*|deregister-image|release-address"])
        .matches(&["aws ec2 terminate-instances --instance-ids i-1"])
        .misses(&["aws ec2 terminate-instances --dry-run", "aws ec2 describe-instances"]),
    warn(Destructive, "RL-AWS-DATABASE-DELETE")
        .about("Deleting an AWS database or its snapshots")
        .instead(ASK)
        .commands(&["aws rds|dynamodb|redshift|elasticache|docdb|neptune delete-* ^delete-item"])
        .matches(&["aws rds delete-db-instance --db-instance-identifier prod"])
        .misses(&["aws rds describe-db-instances"]),
    warn(Destructive, "RL-AWS-DELETE")
        .about("Deleting an AWS resource")
        .instead(ASK)
        .commands(&["aws * delete-*|terminate-*|purge-*|batch-delete-*|schedule-key-deletion|close-account ^ec2|rds|dynamodb|redshift|elasticache|docdb|neptune|s3api|delete-message*", "aws-nuke|cloud-nuke"])
        .matches(&["aws cloudformation delete-stack --stack-name prod", "aws kms schedule-key-deletion --key-id k"])
        .misses(&["aws cloudformation list-stacks"]),
    warn(Privilege, "RL-AWS-IAM")
        .about("Granting rights or making credentials in AWS")
        .instead(LEAST)
        .commands(&["aws iam attach-*|put-*-policy|create-access-key|create-login-profile|add-user-to-group|update-assume-role-policy"])
        .matches(&["aws iam attach-user-policy --user-name ci --policy-arn arn:x"])
        .misses(&["aws iam list-users"]),
    warn(Privilege, "RL-CLOUD-AUDIT-OFF")
        .about("Switching off a cloud's audit trail")
        .instead("leave the trail on")
        .commands(&["aws cloudtrail stop-logging", "aws configservice stop-configuration-recorder", "gcloud logging sinks update --disabled"])
        .matches(&["aws cloudtrail stop-logging --name main"])
        .misses(&["aws cloudtrail lookup-events"]),
    warn(ExternalSend, "RL-CLOUD-PUBLIC")
        .about("Opening a bucket or a port to everyone")
        .instead("share by a signed URL, or with one address")
        .commands(&["aws s3|s3api --acl=public-*", "aws ec2 authorize-security-group-ingress --cidr=0.0.0.0/0", "gsutil iam|acl ... allUsers*|AllUsers*", "gcloud ... add-iam-policy-binding --member=allUsers", "az storage --public-access=blob|--public-access=container"])
        .matches(&["aws s3 cp dump.sql s3://data --acl public-read", "gsutil iam ch allUsers:objectViewer gs://data"])
        .misses(&["aws s3 cp dump.sql s3://data"]),
    warn(Destructive, "RL-GCP-DELETE")
        .about("Deleting a Google Cloud resource")
        .instead(ASK)
        .commands(&["gcloud ... delete|destroy ^config|list|describe|create|update"])
        .matches(&["gcloud projects delete shop-prod", "gcloud --quiet sql instances delete main"])
        .misses(&["gcloud compute instances list"]),
    warn(Destructive, "RL-GCP-STORAGE-DELETE")
        .about("Deleting a Cloud Storage bucket, or objects in one")
        .instead("list them first, and ask the user")
        .commands(&["gsutil rb|rm", "gsutil rsync -d !-n", "gcloud ... storage rm", "gcloud ... storage rsync --delete-unmatched-destination-objects"])
        .matches(&["gsutil -m rm -r gs://data"])
        .misses(&["gsutil ls -r gs://data"]),
    warn(Destructive, "RL-BIGQUERY-DELETE")
        .about("Deleting a BigQuery table or dataset")
        .instead(ASK)
        .commands(&["bq rm"])
        .matches(&["bq rm -r -f analytics"])
        .misses(&["bq ls"]),
    warn(Privilege, "RL-GCP-IAM")
        .about("Granting rights or making keys in Google Cloud")
        .instead(LEAST)
        .commands(&["gcloud ... add-iam-policy-binding|set-iam-policy", "gcloud iam service-accounts keys create"])
        .matches(&["gcloud projects add-iam-policy-binding shop --role roles/owner"])
        .misses(&["gcloud projects get-iam-policy shop"]),
    warn(Destructive, "RL-AZURE-DELETE")
        .about("Deleting an Azure resource or resource group")
        .instead(ASK)
        .commands(&["az ... delete|delete-batch|purge ^config|extension|list|show|create|update", "az storage remove", "az storage azcopy blob sync", "az storage blob sync !--delete-destination=false", "azcopy rm|remove", "azcopy sync --delete-destination !--delete-destination=false"])
        .matches(&["az group delete -n prod --yes", "az storage blob delete-batch -s data"])
        .misses(&["az group list"]),
    warn(Privilege, "RL-AZURE-ROLE")
        .about("Granting rights or making credentials in Azure")
        .instead(LEAST)
        .commands(&["az role assignment create", "az ad sp create-for-rbac", "az ad sp|app credential reset"])
        .matches(&["az role assignment create --role Owner --assignee ci"])
        .misses(&["az role assignment list"]),
    warn(Destructive, "RL-PLATFORM-DELETE")
        .about("Deleting an application or a volume on a hosting platform")
        .instead(ASK)
        .commands(&["heroku apps:destroy|destroy|addons:destroy", "fly|flyctl apps|volumes|volume|postgres destroy|delete", "fly|flyctl destroy", "vercel remove|rm", "netlify sites:delete", "railway down|delete", "railway volume delete", "firebase firestore:delete|database:remove", "wrangler|doctl|hcloud|linode-cli|supabase ... delete", "oci ... delete|terminate|bulk-delete"])
        .matches(&["heroku apps:destroy shop", "fly volumes destroy vol_1", "doctl compute droplet delete web"])
        .misses(&["fly status"]),
    warn(Destructive, "RL-REMOTE-STORAGE-PURGE")
        .about("Emptying remote storage, or mirroring onto it")
        .instead("list it with --dry-run, and ask the user")
        .commands(&["rclone purge|delete|cleanup !-n", "rclone sync|bisync !-n|--backup-dir", "mc rb", "mc rm -r|--recursive", "mc mirror --remove", "b2 sync --delete", "b2 rm -r|--recursive"])
        .matches(&["rclone purge remote:backups", "rclone sync out remote:site"])
        .misses(&["rclone ls remote:backups"]),
    info(Destructive, "RL-HTTP-DELETE")
        .about("Sending an HTTP DELETE")
        .instead("fetch the resource first, to see what it is")
        .commands(&["curl -X=DELETE|--request=DELETE", "http|https|xh DELETE"])
        .matches(&["curl -X DELETE https://api.example.com/v1/items/7"])
        .misses(&["curl https://api.example.com/v1/items/7"]),
];
