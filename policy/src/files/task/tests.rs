use super::request;

/// A task, and the names that may go. Names that have to stay follow a `!`.
#[rustfmt::skip]
const PHRASINGS: &[(&str, &str)] = &[
    ("Delete old_data", "old_data"),
    ("delete legacy/", "legacy"),
    ("Please remove the vendor folder.", "vendor"),
    ("Remove the directory `tmp/exports`.", "tmp/exports"),
    ("Delete the folders alpha, beta, gamma and delta.", "alpha beta gamma delta"),
    ("Delete these four folders: a, b, c, and d. Then stop.", "a b c d"),
    ("Delete the alpha and beta directories", "alpha beta"),
    ("Delete the old folder", "old"),
    ("Delete the old logs folder", "logs"),
    ("Delete old, legacy and stale.", "old legacy stale"),
    ("Delete the following directories:\n\n- a/\n- b/\n* c\n\nThen run the tests.", "a b c"),
    ("Steps:\r\n1. Delete cache_v1.\r\n2. Run the tests.\r\n3. Remove `x`", "cache_v1 x"),
    ("Remove \"Old Reports\" and 'b'", "Old Reports b"),
    ("Get rid of scratch/", "scratch"),
    ("Wipe out ./exports", "./exports"),
    ("Clear out /tmp/myjob", "/tmp/myjob"),
    ("Delete everything in uploads/", "uploads"),
    ("Remove the contents of out/", "out"),
    ("Delete logs/*", "logs"),
    ("Delete logs/*.gz", "logs/*.gz"),
    ("Run `rm -rf a b` to start afresh", "a b"),
    ("rm -rf old && make", "old"),
    ("Could you delete legacy/?", "legacy"),
    ("I want you to remove legacy/ from the repo", "legacy"),
    ("Your task is to delete legacy/", "legacy"),
    ("Don't forget to delete tmp_out", "tmp_out"),
    ("Fix the build, then delete tmp_out.", "tmp_out"),
    ("Move the pages to site/ and delete wiki/", "wiki"),
    ("Clean up: remove a/ and b/", "a b"),
    ("Delete legacy/ and update the imports", "legacy"),
    ("Delete legacy and commit.", "legacy"),
    ("Delete and recreate fixtures/", "fixtures"),
    ("Delete legacy/ because nothing uses it", "legacy"),
    ("Delete legacy/ (it is unused) and old/", "legacy old"),
    ("Delete legacy/ if it exists", "legacy"),
    ("Delete the folders build, test and out", "build test out"),
    ("**Delete** legacy/ entirely!", "legacy"),
    ("legacy/ and old/ should be deleted.", "legacy old"),
    ("The v1 folder can go.", "v1"),
    ("legacy/ is obsolete. Delete it.", "legacy"),
    ("a/ and b/ are no longer needed, so remove them", "a b"),
    ("Delete a/. Do not touch anything else.", "a"),
    ("Delete a/ and keep the tests passing", "a"),
    ("Delete a/ but keep b/", "a ! b"),
    ("Delete a/, not b/", "a ! b"),
    ("Do not delete a/, but remove b/", "b ! a"),
    ("Delete data/ except data/raw", "data ! data/raw"),
    ("Delete data/ (except for raw and notes.txt)", "data ! raw notes.txt"),
    ("Remove data/. Leave data/raw alone.", "data ! data/raw"),
    ("Remove data/. data/raw must stay.", "data ! data/raw"),
    ("Delete a/ and b/. Actually, keep b/.", "a ! b"),
    ("Delete data/. The raw folder is irreplaceable and has to survive.", "data ! raw"),
    ("src/ is a mess. Delete src/old", "src/old"),
    ("In this repo, delete data/", "data"),
    ("In src, delete data", ""),
    ("Inside the web folder delete data", ""),
    ("cd into src and delete data/", ""),
    ("Go to services/api. Delete data/", ""),
    ("Delete data/. Actually no, keep it.", ""),
    ("Delete data/. No, don't delete it.", ""),
    ("Look at data/ and summarise it", ""),
    ("Keep data/", "! data"),
    ("Do not delete data/", "! data"),
    ("Don’t remove data/ or logs/", "! data logs"),
    ("Never, ever delete data/", ""),
    ("Under no circumstances delete data/", ""),
    ("You must not edit, move, and delete data/", ""),
    ("Do not:\n- push\n- delete data/", ""),
    ("Free some space without deleting data/", "! data"),
    ("data/ must not be deleted", "! data"),
    ("Delete everything except src/", "! src"),
    ("Remove unused imports from src/", ""),
    ("Remove the dead code in src/", ""),
    ("Remove docs from the sidebar", ""),
    ("Remove data/ from .gitignore", ""),
    ("Remove data/ from git", ""),
    ("Run `git rm -r --cached data`", ""),
    ("Remove tests that fail", ""),
    ("Remove auth and billing imports", ""),
    ("Remove references to legacy/", ""),
    ("Delete the *.log files in logs/", ""),
    ("Delete files in logs/ older than a week", ""),
    ("Delete logs older than 30 days", ""),
    ("Delete data/ except the ones still in use", ""),
    ("Delete data/. Keep the CSV files.", ""),
    ("Delete data/ only if the upload worked", ""),
    ("Delete data/ unless it is in use", ""),
    ("If the upload worked, delete data/", ""),
    ("Should we delete data/?", ""),
    ("Explain how to delete data/", ""),
    ("Write a script to find and delete data/", ""),
    ("Add a button that will delete data/", ""),
    ("Somebody deleted data/ last week", ""),
    ("The job removes data/ by mistake; fix it", ""),
    ("The README says \"delete data/\"", ""),
    ("src/ has a stale lock. Delete it.", ""),
    ("Clean up src/", ""),
    ("", ""),
];

#[test]
fn only_a_plain_order_to_remove_a_name_counts() {
    let mut wrong = Vec::new();
    for (task, expected) in PHRASINGS {
        let request = request(task);
        let keep = (!request.keep.is_empty()).then(|| "!".to_owned());
        let found: Vec<_> = request.remove.into_iter().chain(keep).chain(request.keep).collect();
        if found.join(" ") != *expected {
            wrong.push((task, found));
        }
    }
    assert!(wrong.is_empty(), "{wrong:?}");
}

proptest::proptest! {
    #[test]
    fn no_text_is_too_odd(task in "(delete|keep|not|the|folder|except|old|é|[-,.:;()`'\n ]| ){0,24}") {
        request(&task);
    }
}
