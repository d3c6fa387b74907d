"""Create a private certificate authority, and use it to sign the broker's certificate."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from motefuse.errors import MotefuseError
from motefuse.files.atomic import write_atomically, write_secret

# Certificates are valid from long ago, because clocks may be behind: a board knows only the date on which it
# was flashed, and a Pi may boot with an old time.
_SINCE = datetime(2020, 1, 1, tzinfo=UTC)
_LIFE = timedelta(days=20 * 365)
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


def ensure_certificates(folder: Path, hosts: Sequence[str]) -> None:
    """Create whichever certificates are missing.

    An existing authority is never replaced. The broker's certificate is reissued if it lacks one of `hosts`.
    """
    if not (folder / "ca.pem").exists():
        _issue(folder, "ca", "motefuse authority", None, [])
    known: list[x509.GeneralName] = []
    if (folder / "broker.pem").exists():
        known = list(
            _read(folder / "broker.pem").extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        )
    if added := [name for name in map(_general_name, hosts) if name not in known]:
        if not (folder / "ca.key").exists():
            raise MotefuseError(f"A new host needs the authority's key. Put ca.key back in {folder}.")
        _issue(
            folder, "broker", "motefuse broker", _read(folder / "ca.pem"), list(dict.fromkeys(known + added))
        )


def _read(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError as error:
        raise MotefuseError(f"{path} is damaged. Restore it from a copy.") from error


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _issue(
    folder: Path, stem: str, title: str, issuer: x509.Certificate | None, names: list[x509.GeneralName]
) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    signer = serialization.load_pem_private_key((folder / "ca.key").read_bytes(), None) if issuer else key
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, title)])
    builder = (
        x509.CertificateBuilder(
            issuer.subject if issuer else subject,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            _SINCE.replace(tzinfo=None),
            (datetime.now(UTC) + _LIFE).replace(tzinfo=None),
        )
        .add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .add_extension(
            x509.SubjectAlternativeName(names) if issuer else _SIGNS_CERTIFICATES, critical=not issuer
        )
    )
    pem = serialization.Encoding.PEM
    write_secret(
        folder / f"{stem}.key",
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
    write_atomically(folder / f"{stem}.pem", builder.sign(signer, hashes.SHA256()).public_bytes(pem))
