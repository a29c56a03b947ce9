"""A private certificate authority."""

from .system import HOST, run


class Authority:
    """`ca` is the path of its own certificate."""

    def __init__(self, folder):
        folder.mkdir(parents=True)
        self.folder = folder
        self.ca, self._key = self._make("authority-" + folder.name)

    def issue(self, name, subject_alt_name=f"IP:{HOST}"):
        """The paths of a new certificate, for a server or a client, and of its key."""
        return self._make(name, "-CA", self.ca, "-CAkey", self._key,
                          "-subj", "/CN=" + subject_alt_name.partition(":")[2],
                          "-addext", "basicConstraints=CA:FALSE",
                          "-addext", "subjectAltName=" + subject_alt_name)

    def _make(self, name, *options):
        cert, key = self.folder / f"{name}.pem", self.folder / f"{name}-key.pem"
        run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-noenc", "-days", "2", "-out", cert, "-keyout", key,
             *(options or ["-subj", "/CN=" + name])])
        return cert, key
