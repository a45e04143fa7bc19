//! Each installation method produces a binary that works outside the checkout.

use std::process::Command;

use crate::support::emulator::Emulator;
use crate::support::{Backend, CommandOutput, count_words};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// Cargo compiles this crate again for each source location. Only the archive's build optimizes it;
/// all three share the optimized dependencies.
const CARGO_INSTALL: &str = r#"cargo install --locked --root "$ROOT" \
    --config profile.release.package.wordcount-bigtable.opt-level=0"#;

/// Runs `script` with `$ROOT` as the installation prefix, then loads a table with the result.
fn assert_installed_binary_works(script: &str) {
    let emulator = Emulator::start();
    let sandbox = emulator.sandbox();
    let mut install = Command::new("bash");
    // Cargo would otherwise reuse a build from another source location as the checkout's.
    let clean_command = r#"cargo clean --release --package wordcount-bigtable --manifest-path "$CHECKOUT/Cargo.toml""#;
    install
        .args(["-euc", &format!("{clean_command}\n{script}")])
        .current_dir(sandbox.path(""))
        .env("CHECKOUT", CHECKOUT)
        .env("ROOT", sandbox.path("root"));
    // The installs share their compiled dependencies.
    assert!(
        install.env("CARGO_TARGET_DIR", env!("CARGO_TARGET_TMPDIR")).status().unwrap().success()
    );
    let program = sandbox.write("file.txt", "a b a").path("root/bin/wordcount-bigtable");
    CommandOutput::from_child(
        sandbox.command(program.to_str().unwrap(), "--table words file.txt").spawn().unwrap(),
    )
    .expect_stdout();
    assert_eq!(emulator.read_counts("words"), count_words("a b a"));
}

#[test]
#[ignore = "builds everything in release mode"]
fn installs_from_git() {
    assert_installed_binary_works(&format!(r#"{CARGO_INSTALL} --git "file://$CHECKOUT""#));
}

#[test]
#[ignore = "builds everything in release mode"]
fn installs_from_the_portable_archive() {
    assert_installed_binary_works(
        r#"mkdir "$ROOT"
        tar xzf "$("$CHECKOUT/scripts/package")" --strip-components 1 --directory "$ROOT"
        test -s "$ROOT/share/man/man1/wordcount-bigtable-top.1"
        as_root=$([ "$(id -u)" = 0 ] || echo unshare --map-root-user)
        test "$(echo a a | $as_root "$(PATH=$PATH:/usr/sbin type -P chroot)" "$ROOT" /bin/wordcount-bigtable)" = $'a\t2'"#,
    );
}

#[test]
#[ignore = "builds everything in release mode"]
fn installs_from_the_package() {
    assert_installed_binary_works(&format!(
        r#"cargo package --locked --no-verify --allow-dirty --manifest-path "$CHECKOUT/Cargo.toml" --target-dir packaged
        tar xzf packaged/package/*.crate
        {CARGO_INSTALL} --path wordcount-bigtable-*"#
    ));
}
