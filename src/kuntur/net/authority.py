"""A pool's own certificate authority."""

import datetime
import hmac

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_LIFE = datetime.timedelta(days=50 * 365)
CLOCK_SKEW = datetime.timedelta(days=1)
SIGNS_CERTIFICATES = x509.KeyUsage(True, False, False, False, False, True, True, False, False)


class Authority:
    """Issues the certificates of a pool's hosts, and signs tickets."""

    def __init__(self, text: str) -> None:
        """`text` has the key and the certificate, in PEM."""
        key = serialization.load_pem_private_key(text.encode(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self.text = text
        self._key = key
        self._own = x509.load_pem_x509_certificate(text.encode())
        self.certificate = self._own.public_bytes(serialization.Encoding.PEM).decode()
        self._secret = hmac.digest(_pem(key).encode(), b"tickets", "sha256")

    @classmethod
    def create(cls) -> "Authority":
        key, name = ec.generate_private_key(ec.SECP256R1()), f"Kuntur {x509.random_serial_number()}"
        draft = _draft(key, name, AUTHORITY_LIFE).issuer_name(_name(name))
        draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        draft = draft.add_extension(SIGNS_CERTIFICATES, critical=True)
        return cls(_signed(draft, key, key))

    def issue(self, name: str, seconds: float) -> str:
        """A new key, and a server's certificate for it."""
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(key, name, datetime.timedelta(seconds=seconds)).issuer_name(
            self._own.subject
        )
        for extension in (
            x509.SubjectAlternativeName([x509.DNSName(name)]),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            draft = draft.add_extension(extension, critical=False)
        return _signed(draft, key, self._key)

    def seal(self, text: str) -> str:
        """An HMAC of `text`, which only this pool's managers can compute."""
        return hmac.digest(self._secret, text.encode(), "sha256").hex()


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(
    key: ec.EllipticCurvePrivateKey, name: str, life: datetime.timedelta
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(_name(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


def _signed(
    draft: x509.CertificateBuilder,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
) -> str:
    certificate = draft.sign(signer, hashes.SHA256())
    return _pem(key) + certificate.public_bytes(serialization.Encoding.PEM).decode()
