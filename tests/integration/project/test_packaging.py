"""What `make install` and `make deb` give, and which packages `make test` asks for."""

import os
import re
import shutil
import types
from pathlib import Path

import pytest

from harness import ROOT, Missing, run

FILES = {"bin/binrelay", "lib/systemd/system/binrelay.service", "lib/sysusers.d/binrelay.conf",
         "share/binrelay/alerts.yml", "share/binrelay/proxy.yaml.example",
         "share/doc/binrelay/operations.md", "share/doc/binrelay/guides/set-up.md",
         "share/binrelay/grafana.json"}
OUTSIDE_MAKE = {name: value for name, value in os.environ.items()
                if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "BUILD")}


def clone_working_tree(folder):
    """Clones the files as they are now, committed or not, by way of a repository of their own."""
    origin, checkout = folder / "origin", folder / "checkout"
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost",
           "-c", "commit.gpgsign=false", f"--git-dir={origin}"]
    run(["git", "init", "--bare", origin])
    run([*git, f"--work-tree={ROOT}", "add", "--all"], cwd=ROOT)
    run([*git, f"--work-tree={ROOT}", "commit", "--message", "Snapshot"], cwd=ROOT)
    run(["git", "clone", origin.as_uri(), checkout])
    shutil.rmtree(origin)
    return checkout


def build_and_install(folder):
    checkout = clone_working_tree(folder)

    def make(*arguments):
        run(["make", f"-j{os.cpu_count()}", "CFLAGS=-O0", "LTO=", *arguments],
            cwd=checkout, env=OUTSIDE_MAKE, timeout=280, umask=0o077)

    made = types.SimpleNamespace(prefix=folder / "prefix", package=folder / "binrelay.deb",
                                 unpacked=folder / "unpacked")
    make("install", f"PREFIX={made.prefix}")
    make("install", f"DESTDIR={folder}/staged area")
    assert files_in(folder / "staged area/usr/local") == files_in(made.prefix)
    make("uninstall", f"DESTDIR={folder}/staged area")
    assert files_in(folder / "staged area") == set()
    make("deb")
    [package] = checkout.glob("build/binrelay_*.deb")
    package.rename(made.package)
    run(["dpkg-deb", "--raw-extract", made.package, made.unpacked])
    make("clean")  # what the package left in build/ must not upset the next make
    assert not (checkout / "build").exists()
    shutil.rmtree(checkout)
    return made


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def check_package(made):
    assert files_in(made.unpacked / "usr") > FILES | {"share/man/man8/binrelay.8.gz"}
    for entry in run(["dpkg-deb", "--contents", made.package]).stdout.splitlines():
        assert re.match(r"(drwxr-xr-x|-rwxr-xr-x|-rw-r--r--) root/root", entry)
    control = (made.unpacked / "DEBIAN/control").read_text()
    version = run([made.unpacked / "usr/bin/binrelay", "--version"]).stdout.split()[1]
    assert f"Version: {version}\n" in control
    assert re.search("Depends: .*liblmdb0.*libmariadb3", control)
    run(["md5sum", "--check", "DEBIAN/md5sums"], cwd=made.unpacked)
    unit = (made.unpacked / "usr/lib/systemd/system/binrelay.service").read_text()
    assert {"Type=notify", "User=binrelay",
            "ExecStart=/usr/bin/binrelay --config /etc/binrelay/proxy.yaml"} < set(unit.split("\n"))
    template = (made.unpacked / "usr/lib/systemd/system/binrelay@.service").read_text()
    assert "proxy.yaml" not in template
    assert {"ProtectSystem=strict", "ExecStart=/usr/bin/binrelay --config /etc/binrelay/%i.yaml"
            } < set(template.split("\n"))


def check_installed_files(prefix):
    page = prefix / "share/man/man8/binrelay.8"
    unit = prefix / "lib/systemd/system/binrelay.service"
    assert files_in(prefix) > FILES
    assert "@VERSION@" not in page.read_text()
    run([prefix / "bin/binrelay", "--config", prefix / "share/binrelay/proxy.yaml.example",
         "--check"])
    if shutil.which("groff"):
        assert run(["groff", "-man", "-ww", "-Wbreak", "-z", "-Tutf8", page]).stderr == ""
    if shutil.which("systemd-analyze"):
        for each in (unit, unit.with_name("binrelay@.service")):
            assert "binrelay" not in run(["systemd-analyze", "verify", "--man=no", each]).stderr


def test_installed_either_way_it_relays_with_the_checkout_gone(lab, tmp_path, monkeypatch):
    """One test, so that one worker pays for the one build."""
    if not shutil.which("dpkg-deb"):
        raise Missing("the package can be built only on Debian and its kin")
    made = build_and_install(tmp_path)
    check_installed_files(made.prefix)
    check_package(made)

    primary = lab.server()
    for program in (made.prefix / "bin/binrelay", made.unpacked / "usr/bin/binrelay"):
        monkeypatch.setenv("BINRELAY", str(program))
        relay = lab.relay(primary)
        assert os.readlink(f"/proc/{relay.pid}/exe") == str(program.resolve())
        replica = lab.replica(relay)
        primary.write(20)
        replica.assert_same_data(primary)
        relay.command("admin", "RELOAD", check=True)


@pytest.mark.parametrize("kind, variables, fails", [
    ("obj", [], False), ("obj", ["WERROR=-Werror"], True), ("san", [], True)])
def test_a_warning_fails_the_tests_builds_and_not_a_users(tmp_path, kind, variables, fails):
    result = run(["make", f"BUILD={tmp_path}", "CC=cc -DKIB=1", *variables,
                  tmp_path / kind / "common/mem.o"], check=False, cwd=ROOT, env=OUTSIDE_MAKE)
    assert "redefined" in result.stderr
    assert (result.returncode != 0) == fails


def test_each_build_runs_on_its_own_releases_libraries(lab, each_build):
    maps = Path(f"/proc/{lab.relay(lab.port()).pid}/maps").read_text()
    libraries = set(re.findall(r"/\S*/lib(?:c|ssl|crypto|mariadb)\.so\S*", maps))
    assert len(libraries) == 4
    assert {"/binrelay/debian-" in path for path in libraries} == {each_build == "other_debian"}


@pytest.mark.parametrize("node, version, wanted", [
    (None, None, {"nodejs", "npm"}),
    ("/usr/bin/node", "18.20.4+dfsg-1~deb12u1", {"npm"}),
    ("/usr/bin/node", "20.20.2-1nodesource1", set()),
    ("/usr/bin/node", None, set()),
    ("/opt/node/bin/node", None, set()),
])
def test_nothing_is_installed_over_a_foreign_node(tmp_path, node, version, wanted):
    stubs = {"apt-get": f'echo "$@" > {tmp_path}/asked', "sudo": 'exec "$@"',
             "dpkg-query": f'[ -n "{version or ""}" ] && [ "$4" = nodejs ] || exit 1\n'
                           f'case $3 in *Version*) echo "installed {version}" ;; '
                           '*) echo installed ;; esac'}
    if node:
        stubs.update(node="true", realpath=f"echo {node}")
    for name, body in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    for name in ("dirname", "echo", "env", "grep", "id", "sed", "sort", "xargs"):
        (tmp_path / name).symlink_to(shutil.which(name))

    run([ROOT / "scripts/install-packages", "test"], env={"PATH": str(tmp_path)})
    asked = set((tmp_path / "asked").read_text().split())
    assert "e2fsprogs" in asked
    assert asked & {"nodejs", "npm"} == wanted
