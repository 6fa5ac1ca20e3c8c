use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::*;

fn clean(text: &str) -> String {
    scrubbed(text, &Redactor::default())
}

/// In each form, `§` stands for the secret. Nothing but the secret may go.
fn assert_hidden(secret: &str, forms: &[&str]) {
    let wrong = forms.iter().map(|form| (form, clean(&form.replace('§', secret))));
    let wrong = wrong.filter(|(form, clean)| *clean != form.replace('§', HIDDEN));
    assert_eq!(wrong.map(|it| it.1).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn any_word_is_hidden_where_the_syntax_ties_it_to_a_telling_name() {
    assert_hidden(
        "letmein",
        &[
            "Server=db;Pwd=§;Encrypt=true",
            "  # admin_password: §",
            "&{User:ann Password:§ Host:db}",
            r#"Login { password: Some("§"), port: 1 }"#,
            "{b'db_pass': b'§'}",
            "os.environ['API_TOKEN'] = '§'",
            r#"msg="bad: {\"clientSecret\":\"§\"}" retry=1"#,
            "&quot;password&quot;:&quot;§&quot;",
            "GET /a?next=%3Fpassword%3D§%26x",
            "EnvVar{Name:SMTP_PASSWORD,Value:§,ValueFrom:nil,}",
            r#"{"ParameterKey": "DBPassword", "ParameterValue": "§"}"#,
            r#"<entry name="db.password" value="§"/>"#,
            r#"<s:Password Type="text">§</s:Password>"#,
            r#"Header{"Authorization":[]string{"Bearer §"}}"#,
            "requirepass §",
            "CREATE USER app IDENTIFIED BY '§';",
            "['register', '--activationkey', '§', '--force']",
        ],
    );
}

#[test]
fn a_name_reaches_the_lines_below_it() {
    assert_hidden(
        "letmein",
        &[
            "- name: SMTP_PASSWORD\n  value: §\n- name: MODE\n  value: fast",
            "<name>db.password</name>\n<value>§</value>",
            "password: >-\n  §\nuser: ann",
            "password:\n  §\nuser: ann",
            "password = \"\"\"\n§\n\"\"\"\nuser = ann",
            "args:\n- --db-pass\n- §\n- serve",
            "command:\n- redis-cli\n- -a\n- §\n- ping",
            "podman login \\\n  -p § \\\n  r.test",
        ],
    );
}

#[test]
fn a_commands_own_flags_positions_and_input_are_known() {
    assert_hidden(
        "letmein",
        &[
            "ldapsearch -x -w § -b dc=a",
            "mariadb -uroot -p§ shop",
            r#"["/usr/bin/skopeo", "login", "-p", "§", "r.test"]"#,
            "curl -sSu ann:§ https://a.test",
            "smbclient -U ann%§ //fs/a",
            "htpasswd -cb users ann §",
            "rabbitmqctl add_user ann §",
            "echo -n § | cryptsetup open /dev/sdb data",
        ],
    );
}

#[test]
fn a_looser_tie_is_enough_for_what_looks_like_a_password() {
    assert_hidden(
        "hunter22",
        &[
            "machine git.test login ann password §",
            "Your new password is §",
            "[('user', 'ann'), ('password', '§')]",
            "DB_PASSWORD_PROD=§",
            "unheard-of-tool -u ann -p § run",
            "dial ann:§@db.test:5432",
            "credentials:\n  ann: §",
        ],
    );
    assert_hidden("x7Kq2mVz9RtB", &["GET /cb?code=§&state=1", "USER  PASSWORD\nann   §"]);
    assert_hidden("a,b&c;d'e", &["run --password § now", "failed: DB_PASS=§ run"]);
    assert_hidden("dckr_pat_0123456789abcdefghij", &["rejected § at once"]);
}

#[test]
fn what_a_diagnosis_needs_stays() {
    let lines = [
        "failed to get token: unauthorized: authentication required",
        "token: the server has asked for the client to provide credentials",
        "secret: not found in namespace shop",
        "  Secret: secrets \"db-password\" is forbidden",
        "password: must be at least 8 characters",
        "cannot read password: inappropriate ioctl for device",
        "oauth2: cannot fetch token: 400 Bad Request",
        "failed to fetch token: Get \"https://r.test/token?scope=a\": EOF",
        "failed to refresh token: x509: certificate has expired",
        "could not get secret: router-certs-2 is missing",
        "couldn't find key password in Secret shop/db1",
        "secret \"mysecret1\" not found",
        "\"Failed to sync\" secret=\"pull-secret\" err=\"timed out\"",
        "imagePullSecret: regcred",
        "cannot use password: account locked",
        "missing secret key: tls.crt",
        "--default-ssl-secret=ingress/wildcard",
        "open /var/run/secrets/kubernetes.io/serviceaccount/token: no such file or directory",
        "--tls-private-key-file=/etc/pki/a.key --client-key /etc/pki/b.key private_key: ./id_rsa",
        "WARNING! Using --password via the CLI is insecure. Use --password-stdin.",
        "msg=\"enter the password:\" err=\"no terminal\"",
        "{Username: Password: Auth: ServerAddress:r.test}",
        "Failed password for root from 192.0.2.1 port 22 ssh2",
        "pullSecret: Invalid value: \"\": unexpected end of JSON input",
        "--token-file=/etc/tokens secret \"pull\" not found secretName: pull",
        "\"automountServiceAccountToken\": true,",
        "- key: node-role.kubernetes.io/master\n  value: worker1",
        "secret:\n  defaultMode: 420\n  secretName: tls2cert",
        "mkdir -p /a; ssh -p 2222 a; docker run -u 1000:1000 -p 80:80 a; oc --user system:admin",
        "mysql -u root -p shop; journalctl -u kubelet -p warning",
        "cannot parse the htpasswd file of provider local",
        "pulling r.test/oauth-token:v1.2 and r.test/a:v4x19b@sha256:0123",
        "image@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
        "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
        "Permission denied (publickey,password).",
        "invalid username/password: unauthorized: no valid credentials: AccessDenied",
        "pulling docker://r.test:5000/a@sha256:01 and https://r.test/a:b@c",
        "data:\n  publish: External",
        "failed to sync secret=\"kube-system/pull\" Basic auth is off",
    ];
    let changed = lines.into_iter().filter(|line| clean(line) != *line).map(clean);
    assert_eq!(changed.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn no_text_makes_it_fail_and_an_assigned_password_goes_whatever_precedes_it() {
    let pieces: Vec<_> = "password|token|--secret|-p|-u|login|mysql|htpasswd -b|value|name|data|é|│|\"|'|\\|\\n|\n| |- |:|: |=|,|[|]|<|>|</|{|%22|@|a1B2c3D4|[secret]|Bearer |\"\"\""
        .split('|')
        .collect();
    let config = Config { cases: 2000, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&prop::collection::vec(prop::sample::select(pieces), 0..16), |text| {
        let clean = clean(&format!("{}\nrun db_password=letmein", text.concat()));
        prop_assert!(!clean.contains("letmein"), "{clean}");
        Ok(())
    });
    outcome.unwrap();
}
