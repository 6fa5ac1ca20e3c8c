//! Installs and repairs against fake machines. The fake itself checks at every call that etcd keeps
//! its quorum, that an API server stays up, and that etcd is bootstrapped only once.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::fake::{EtcdData, Mishap};
use super::lab::{Lab, MISHAPS, Outcome, on_a_paused_clock, survives};
use crate::hosts::directory_copy;

#[test]
fn an_install_is_finished_after_a_kill_at_any_call() {
    survives(&MISHAPS, async || Lab::new(3, 1));
}

#[test]
fn one_master_grows_to_three_after_a_kill_at_any_call() {
    survives(&MISHAPS, async || Lab { masters: 3, ..Lab::installed(1, 0).await });
}

#[test]
fn a_wiped_member_rejoins_during_a_change_of_settings_after_a_kill_at_any_call() {
    survives(&MISHAPS, async || {
        let lab = Lab::installed(3, 0).await;
        lab.fake.world().node("m0").etcd_data = EtcdData::None;
        Lab { setting: 2, ..lab }
    });
}

#[test]
fn a_bad_setting_stops_at_the_first_of_three_masters_however_often_it_is_tried() {
    on_a_paused_clock(async {
        let mut lab = Lab::installed(3, 1).await;
        let starts = |lab: &Lab| {
            let world = lab.fake.world();
            let others =
                ["m1", "m2", "w0"].iter().flat_map(|it| world.nodes[*it].components.values());
            Vec::from_iter(others.map(|process| process.ready_at))
        };
        let before = starts(&lab);
        lab.fake.world().fatal_argument = Some("--audit-log-maxage=2".to_owned());
        lab.fake.world().stalling_argument = Some("--audit-log-maxage=3".to_owned());
        for setting in [2, 2, 3, 3] {
            lab.setting = setting;
            let Outcome::Failed(failure) = lab.run(None).await else {
                panic!("{setting} went ahead")
            };
            assert_eq!(failure.finding.subject.as_deref(), Some("m0"));
        }
        lab.setting = 1;
        lab.finish().await;
        assert_eq!(starts(&lab), before);
    });
}

#[test]
fn a_dead_master_keeps_its_place_and_a_lost_quorum_is_never_founded_anew() {
    on_a_paused_clock(async {
        let lab = Lab::installed(3, 1).await;
        lab.fake.world().node("m1").is_up = false;
        assert_eq!(lab.refusal().await, "node.down");
        lab.fake.world().node("m1").is_up = true;
        lab.finish().await;

        for name in ["m0", "m2"] {
            lab.fake.world().node(name).etcd_data = EtcdData::None;
        }
        assert_eq!(lab.refusal().await, "etcd.data-lost");
    });
}

#[test]
fn a_copy_of_the_directory_is_outdated_once_another_has_begun_a_change() {
    on_a_paused_clock(async {
        let mut lab = Lab::installed(3, 1).await;
        let (_, copy) = lab.prepare();
        let check =
            async |lab: &Lab| directory_copy::refuse_outdated(&lab.context, &lab.fake, &copy).await;
        check(&lab).await.unwrap();

        lab.workers = 2;
        let before = lab.fake.world().changes;
        // The run is killed at the first call by which it has changed a node.
        for call in 1.. {
            lab.run(Some((call, Mishap::KilledAfter))).await;
            if lab.fake.world().changes > before {
                break;
            }
        }
        assert_eq!(check(&lab).await.unwrap_err().finding.id, "state.outdated");
    });
}

#[derive(Debug, Clone)]
enum Event {
    Wipe(u32),
    Corrupt(u32),
    PowerCut,
    ChangeSetting,
    AddWorker,
    GrowToThreeMasters,
}

fn events() -> impl Strategy<Value = (Event, usize, Mishap)> {
    let event = prop_oneof![
        (0..3_u32).prop_map(Event::Wipe),
        (0..3_u32).prop_map(Event::Corrupt),
        Just(Event::PowerCut),
        Just(Event::ChangeSetting),
        Just(Event::AddWorker),
        Just(Event::GrowToThreeMasters),
    ];
    (event, 1..70_usize, prop::sample::select(&MISHAPS[..]))
}

/// After each event a run begins and goes wrong. In the end one run must mend everything.
async fn simulate(mut lab: Lab, events: Vec<(Event, usize, Mishap)>) {
    for (event, call, mishap) in events {
        // A cluster outlives the loss of one member's data only while it has three that work.
        let may_lose_one = lab.fake.world().running_voters() == 3;
        let lose =
            |number: u32, data| lab.fake.world().node(&format!("m{number}")).etcd_data = data;
        match event {
            Event::Wipe(number) if may_lose_one => lose(number, EtcdData::None),
            Event::Corrupt(number) if may_lose_one => lose(number, EtcdData::Corrupt),
            Event::Wipe(_) | Event::Corrupt(_) => {}
            Event::PowerCut => lab.fake.world().reboot_all(),
            Event::ChangeSetting => lab.setting += 1,
            Event::AddWorker => lab.workers += 1,
            Event::GrowToThreeMasters => lab.masters = 3,
        }
        lab.run(Some((call, mishap))).await;
    }
    lab.finish().await;
}

#[test]
fn random_faults_never_cost_the_quorum_and_one_more_run_mends_them() {
    let config = Config { cases: 150, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let masters = prop::sample::select(&[1, 3, 3][..]);
    let outcome =
        runner.run(&(masters, prop::collection::vec(events(), 1..8)), |(masters, events)| {
            on_a_paused_clock(async { simulate(Lab::installed(masters, 1).await, events).await });
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn five_hundred_machines_are_installed_through_a_kill_and_a_lost_member() {
    on_a_paused_clock(async {
        let lab = Lab::new(3, 497);
        assert!(matches!(lab.run(Some((800, Mishap::KilledAfter))).await, Outcome::Killed));
        assert!(matches!(lab.run(None).await, Outcome::Done));
        lab.fake.world().node("m1").etcd_data = EtcdData::Corrupt;
        lab.finish().await;
    });
}
