//! Finding runs, and what a receipt may hold.

use std::fs;

use edward_core::{Action, Decision, StepId};
use edward_ledger::receipts::Integrity;
use edward_ledger::{Error, Journal, Liveness, Receipts};
use serde_json::json;

use crate::support::World;

#[test]
fn a_run_is_found_by_id_name_or_prefix() {
    let world = World::new();
    let [first, second] = [(); 2].map(|()| world.create_run(Some("nightly")).id.clone());
    let find = |wanted| world.home.find_run(wanted, &world.workspace);
    let found = |wanted| find(wanted).map(|run| run.id).map_err(|error| error.to_string());
    assert!(first < second);
    assert_eq!(found(Some(&first)), Ok(first.clone()));
    assert_eq!([found(Some("nightly")), found(None)], [Ok(second.clone()), Ok(second.clone())]);
    assert_eq!(find(None).unwrap().liveness, Liveness::Lost);
    assert!(found(Some("2")).unwrap_err().contains("2 runs start with"));
    for wanted in ["", "night", "..", "../runs"] {
        assert!(find(Some(wanted)).unwrap_err().is_usage(), "{wanted}");
    }
    assert!(world.home.find_run(None, &world.scratch).unwrap_err().is_usage());

    let live = world.create_run(None);
    drop(world.create_run(None));
    assert_eq!(found(None), Ok(live.id.clone()));
    let _also_live = world.create_run(None);
    assert!(found(None).unwrap_err().contains("2 runs are live"));
}

#[test]
fn a_receipt_holds_only_exact_integers_and_is_bounded() {
    let world = World::new();
    let run = world.create_run(None);
    let receipts = Receipts::open(&run, world.home.signing_key().unwrap()).unwrap();
    let decision = Decision::new(Action::Block, "RULE", "Why.", StepId(1))
        .safer_way("another way")
        .with("numbers", json!([7, -7, 0.5, u64::MAX]))
        .with("argv", vec!["word ".repeat(10_000); 40]);
    let state = receipts.append(&decision, true).unwrap().state;
    assert_eq!(state["numbers"], json!([7, -7, "0.5", u64::MAX.to_string()]));
    assert_eq!(state["safer_way"], "another way");
    assert_eq!(state["argv"].as_array().unwrap().last().unwrap(), "… and 8 more");
    assert_eq!(
        run.verify(&world.home.public_keys()).unwrap().verdict,
        Integrity::Open { torn: false }
    );
}

#[test]
fn only_an_undo_follows_the_end_and_nothing_is_signed_into_a_removed_file() {
    let world = World::new();
    let run = world.create_run(None);
    let receipts = Receipts::open(&run, world.home.signing_key().unwrap()).unwrap();
    let decision = |action| Decision::new(action, "RULE", "Why.", StepId(1));
    receipts.close(&decision(Action::End), &Journal::create(&run).unwrap()).unwrap();
    assert!(receipts.append(&decision(Action::Watch), true).is_err());
    receipts.append(&decision(Action::Undo), true).unwrap();
    assert_eq!(run.verify(&world.home.public_keys()).unwrap().verdict, Integrity::Intact);
    fs::remove_dir_all(&run.folder).unwrap();
    assert!(matches!(receipts.append(&decision(Action::Undo), true), Err(Error::Gone(_))));
}
