//! This test has a process to itself, because it reads the process's peak memory.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "this is all test code")]

use slipway_workloads::Survey;

fn peak_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|it| it.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
}

#[test]
fn a_list_takes_a_small_multiple_of_its_size() {
    let pod = r#"{"kind":"Pod","metadata":{"name":"a","labels":{"app":"a"}},"spec":{"containers":[{"name":"a","image":"r.test/a:1","env":[{"name":"A","value":"b"}],"ports":[{"containerPort":80}]}]}}"#;
    let json = format!(r#"{{"items":[{}],"kind":"List"}}"#, [pod; 5000].join(","));
    let yaml = format!("items:\n- {}\nkind: List\n", [pod; 5000].join("\n- "));
    let before = peak_bytes();
    for text in [json, yaml] {
        let (mut survey, count) = (Survey::default(), std::cell::Cell::new(0));
        survey.add_stream("list", text.as_bytes()).unwrap();
        survey.forget(|_| count.replace(count.get() + 1) > 0);
        let grown = peak_bytes() - before;
        assert_eq!(count.get(), 5000);
        assert!(grown < 12 * text.len(), "{grown} bytes for a text of {}", text.len());
    }
}
