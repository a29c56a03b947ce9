"""The TLS files of the links to peers."""

from harness import PASSWORD, binrelay
from harness.certificates import Authority


def test_check_names_a_file_that_the_links_to_peers_cannot_use(lab, tmp_path):
    authority = Authority(tmp_path / "authority")
    cert, key = authority.issue("client")
    _, other_key = authority.issue("other")

    def check(**tls):
        peers = {"addresses": [lab.port().address], "user": "admin", "password": PASSWORD,
                 "tls": tls}
        relay = lab.relay(lab.port(), {"peers": peers}, start=False)
        return binrelay("--config", relay.config_path, "--check")

    assert check(mode="verify_ca", ca=authority.ca, cert=cert, key=key).returncode == 0
    for result, cause in [(check(cert=cert, key=other_key), "the PEM key"),
                          (check(mode="verify_ca", ca=key), "cannot read PEM")]:
        assert result.returncode == 2, result.stdout
        assert "peers.tls: " in result.stderr and cause in result.stderr
