//! What a directory must not lose when an installer is driven in it.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Driven, Ran};

/// Two manifests, an edit of a generated one, and a signing key, in the order that they are read.
const OWN: [(&str, &str); 4] = [
    ("manifests/mine.yml", "mine: true\n"),
    ("manifests/scheduler.yml", "mastersSchedulable: false\n"),
    ("openshift/chrony.yaml", "chrony: true\n"),
    ("tls/bound-service-account-signing-key.key", "the only copy\n"),
];

fn write_own_files(driven: &Driven) {
    OWN.iter().for_each(|(name, content)| drop(driven.world.user.write(name, content)));
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn files_of_any_stage_reach_the_cluster_and_come_back_with_destroy() {
    let driven = Driven::new();
    let user = &driven.world.user;
    let all = OWN.map(|(_, content)| content);
    let install_and_destroy = || {
        driven.set("consumed", "");
        assert!(!driven.run("create cluster").exits(0).shows("Discarding"));
        assert_eq!(driven.read("control/consumed"), all.concat());
        assert!(OWN.iter().all(|(name, _)| !driven.has(name)));
        driven.run("destroy cluster").exits(0);
        assert_eq!(OWN.map(|(name, _)| driven.read(name)), all);
        let unwanted = ["manifests/cluster-config.yaml", "manifests/regretted.yml", "saved-files"];
        assert!(unwanted.iter().all(|name| !driven.has(name)));
    };
    driven.run("create manifests").exits(0);
    write_own_files(&driven);
    let regretted = user.write("manifests/regretted.yml", "a: 1\n");
    driven.run("wait-for bootstrap-complete").exits(0);
    fs::remove_file(regretted).unwrap();
    install_and_destroy();

    // The files are now there beforehand: for one step, and then for two.
    install_and_destroy();
    driven.run("create manifests").exits(0);
    install_and_destroy();

    // They come only after the Ignition files were made.
    OWN.iter().for_each(|(name, _)| fs::remove_file(user.path(name)).unwrap());
    driven.run("create ignition-configs").exits(0);
    write_own_files(&driven);
    install_and_destroy();

    // Files that come so late do not take the place of the installer's own.
    OWN.iter().for_each(|(name, _)| fs::remove_file(user.path(name)).unwrap());
    driven.run("create ignition-configs").exits(0);
    write_own_files(&driven);
    driven.run("create manifests").exits(0);
    assert!(driven.has("openshift/machineset.yaml"));
    install_and_destroy();
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn an_old_clusters_files_are_kept_but_never_reach_the_next_cluster() {
    let driven = Driven::new();
    let user = &driven.world.user;
    driven.run("create manifests").exits(0);
    let machines = driven.read("openshift/machineset.yaml").replace("worker", "infra");
    user.write("openshift/infra.yaml", &machines);
    driven.run("create cluster").exits(0);
    user.write("auth/kubeconfig", "my contexts");
    assert!(driven.run("destroy cluster").exits(0).shows("saved-files"));
    assert_eq!(driven.read("saved-files/openshift/infra.yaml"), machines);
    assert_eq!(driven.read("saved-files/auth/kubeconfig"), "my contexts");
    assert!(!driven.has("openshift") && !driven.has("auth"));

    // The user starts over by deleting the state, which leaves a generated set behind.
    driven.run("create manifests").exits(0);
    let old = driven.read("openshift/machineset.yaml");
    fs::remove_file(user.path(".openshift_install_state.json")).unwrap();
    driven.calls();
    assert!(driven.run("create cluster").exits(1).shows("repeat your edits"));
    assert_eq!(driven.calls(), ["create manifests"]);
    assert_eq!(driven.read("openshift/machineset.yaml"), old);
    assert!(driven.run("create manifests").exits(0).shows("an earlier cluster's manifests"));
    assert_ne!(driven.read("openshift/machineset.yaml"), old);
    assert_eq!(driven.read("saved-files-2/openshift/machineset.yaml"), old);
    driven.run("create cluster").exits(0);
    driven.run("destroy cluster").exits(0);
    assert!(!driven.has("openshift") && !driven.has("manifests"));

    // The stock installer destroys the cluster, and gives nothing back.
    write_own_files(&driven);
    driven.run("create cluster").exits(0);
    driven.run(&format!("release extract {} --to bin", driven.release)).exits(0);
    Ran::of(&mut user.command(user.path("bin/openshift-install"), "destroy cluster")).exits(0);
    driven.run("destroy cluster").exits(0);
    for (name, content) in OWN {
        assert_eq!(driven.read(&format!("saved-files-3/{name}")), content);
    }
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn destroy_takes_only_the_installers_files_and_an_agent_clusters_login_only_when_told() {
    let driven = Driven::new();
    let (user, own) = (
        &driven.world.user,
        ["tls/ingress.key", "auth/htpasswd", "bastion.ign", "terraform.tfvars"],
    );
    own.iter().for_each(|name| drop(user.write(name, "mine")));
    user.write("openshift/gone.yaml", "a: 1");
    driven.run("agent create agent-config-template").exits(0);
    fs::remove_file(user.path("openshift/gone.yaml")).unwrap();
    assert!(driven.run("agent create imag").exits(2).shows("Usage: agent create"));
    driven.run("agent create agent-template").exits(2);
    driven.run("agent create image").exits(0);
    assert!(driven.run("destroy cluster").exits(1).shows("--yes") && driven.has("auth/kubeconfig"));
    driven.run("destroy cluster --yes").exits(0);
    assert_eq!(own.map(|name| driven.read(name)), ["mine"; 4]);
    assert!(
        !driven.has("auth/kubeconfig")
            && !driven.has("openshift/gone.yaml")
            && driven.has("agent-config.yaml")
    );
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn destroy_leaves_another_tools_metadata() {
    let (driven, metadata) = (Driven::new(), r#"{"name": "a module", "dependencies": {}}"#);
    driven.world.user.write("metadata.json", metadata);
    assert!(driven.run("destroy cluster --yes").exits(0).shows("holds no cluster"));
    assert_eq!(driven.read("metadata.json"), metadata);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn consumed_manifests_go_from_behind_a_link_and_the_users_stay() {
    let driven = Driven::new();
    driven.world.user.write("common/mine.yml", "mine: true\n");
    std::os::unix::fs::symlink("common", driven.world.user.path("manifests")).unwrap();
    driven.run("create manifests").exits(0);
    assert!(driven.has("common/scheduler.yml"));
    driven.run("create ignition-configs").exits(0);
    assert!(driven.has("common/mine.yml") && !driven.has("common/scheduler.yml"));
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_manifest_in_a_subfolder_is_named_as_ignored() {
    let driven = Driven::new();
    driven.world.user.write("manifests/read.yml", "mine: true\n");
    driven.world.user.write("manifests/team/ignored.yml", "mine: true\n");
    driven.world.user.write("manifests/team/linked.yml", "mine: true\n");
    std::os::unix::fs::symlink("team/linked.yml", driven.world.user.path("manifests/link.yml"))
        .unwrap();
    for line in ["create cluster --dry-run", "create manifests", "create ignition-configs"] {
        let said = driven.run(line).exits(0);
        assert!(said.shows("the cluster will lack manifests/team/ignored.yml\n"), "{line}");
    }
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn no_second_identity_is_made_over_one_that_may_have_machines() {
    let driven = Driven::new();
    // The installer gets further than slipway has read.
    let mut child = driven.hold("create cluster", "checks");
    kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
    driven.set("hold-infrastructure", "");
    fs::remove_file(driven.world.user.path("control/held")).unwrap();
    driven.release_hold("checks");
    driven.until("the infrastructure", || driven.has("control/held"));
    child.kill().and_then(|()| child.wait()).unwrap();
    driven.release_hold("infrastructure");
    assert!(
        driven.run("create cluster").exits(4).shows("destroy cluster")
            && driven.has("metadata.json")
    );

    for name in ["install-config.yaml", "metadata.json"] {
        driven.world.user.write(&format!("copy/{name}"), driven.read(name));
    }
    assert!(driven.run("create cluster --dir copy").exits(1).shows("state.foreign"));
    assert_eq!(driven.calls(), ["create cluster"]);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_try_that_made_nothing_leaves_neither_its_release_nor_its_skipped_check() {
    let driven = Driven::new();
    driven.set("fail-checks", "1");
    driven.run("create cluster").exits(1);
    assert!(driven.world.user.slipway("create cluster").exits(9).shows("release.unsigned"));
    let newer = driven.publish("4.19.4");
    driven.run(&format!("create manifests --release {newer}")).exits(0);
    assert_eq!(driven.read("control/release").trim(), newer);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn edits_of_the_marker_and_of_ignition_are_set_aside_and_other_edits_reach_the_next_cluster() {
    let driven = Driven::new();
    let (user, marker) = (&driven.world.user, "manifests/cluster-config.yaml");
    driven.run("create manifests").exits(0);
    user.write(marker, "install-config: edited\n");
    user.write("manifests/scheduler.yml", "mastersSchedulable: false\n");
    driven.run("create ignition-configs").exits(0);
    user.write("bootstrap.ign", "{ }");
    driven.run("create cluster").exits(0);
    driven.run("destroy cluster").exits(0);
    assert!(!driven.has(marker) && !driven.has("bootstrap.ign"));
    assert_eq!(driven.read(&format!("saved-files/{marker}")), "install-config: edited\n");
    assert_eq!(driven.read("saved-files/bootstrap.ign"), "{ }");

    // With machines of the user's own, the installer never consumes the Ignition files.
    driven.set("consumed", "");
    driven.run("create ignition-configs").exits(0);
    assert_eq!(driven.read("control/consumed"), "mastersSchedulable: false\n");
    user.write("bootstrap.ign", "{  }");
    driven.run("destroy cluster").exits(0);
    assert!(!driven.has("bootstrap.ign"));
    assert_eq!(driven.read("saved-files-2/bootstrap.ign"), "{  }");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn the_stock_installers_files_do_not_pass_for_the_users() {
    let driven = Driven::new();
    let (user, config) = (&driven.world.user, driven.read("install-config.yaml"));
    driven.run(&format!("release extract {} --to bin", driven.release)).exits(0);
    let stock = |line| {
        user.write("install-config.yaml", &config);
        Ran::of(&mut user.command(user.path("bin/openshift-install"), line)).exits(0);
        // Its log has the password, which slipway's must not.
        fs::remove_file(user.path(".openshift_install.log")).unwrap();
    };
    let destroy = || user.slipway("destroy cluster --installer bin/openshift-install").exits(0);
    stock("create cluster");
    assert!(!destroy().shows("saved-files") && !driven.has("saved-files"));

    stock("create manifests");
    let machines = "name: mine\n";
    user.write("openshift/machineset.yaml", machines);
    user.slipway("create cluster --installer bin/openshift-install").exits(0);
    destroy();
    assert!(!driven.has("manifests") && !driven.has("saved-files"));
    assert_eq!(driven.read("openshift/machineset.yaml"), machines);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn the_next_command_finishes_a_destroy_that_was_killed_after_the_installers_part() {
    for next in ["destroy cluster", "create manifests"] {
        let driven = Driven::new();
        driven.run("create manifests").exits(0);
        let machines = driven.read("openshift/machineset.yaml").replace("worker", "infra");
        driven.world.user.write("openshift/infra.yaml", &machines);
        driven.world.user.write("openshift/chrony.yaml", "chrony: true\n");
        driven.run("create cluster").exits(0);
        let mut child = driven.hold("destroy cluster", "destroyed");
        child.kill().and_then(|()| child.wait()).unwrap();
        driven.release_hold("destroyed");
        driven.run(next).exits(0);
        assert_eq!(driven.read("saved-files/openshift/infra.yaml"), machines);
        assert!(!driven.has("openshift/infra.yaml") && driven.has("openshift/chrony.yaml"));
    }
}
