//! Certificate authorities and their leaves. Keys are ECDSA P-256.
//! An RSA key takes far longer to generate, which would slow every install.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SerialNumber,
};
use serde::{Deserialize, Serialize};
use slipway_finding::{Secret, exposed};
use time::OffsetDateTime;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;
use x509_parser::prelude::X509Certificate;

const AUTHORITY_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// Certificates start this many seconds early, for machines whose clocks lag.
const BACKDATE: i64 = 300;

#[derive(Debug, thiserror::Error)]
pub enum PkiError {
    #[error("cannot make a certificate")]
    Certificate(#[from] rcgen::Error),
    #[error("the system gave no random numbers")]
    Random(#[from] aws_lc_rs::error::Unspecified),
    #[error("the clock is out of range")]
    Clock(#[from] time::error::ComponentRange),
    #[error("the certificate authority's file is damaged")]
    Damaged,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Authority {
    pub certificate: String,
    #[serde(serialize_with = "exposed")]
    key: Secret,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Usage {
    Client,
    Server,
    Both,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CertificateRequest {
    /// Kubernetes reads this as the user.
    pub common_name: String,
    /// Kubernetes reads this as the group.
    pub organization: Option<String>,
    /// DNS names and addresses.
    pub names: BTreeSet<String>,
    pub usage: Usage,
    pub lifetime_seconds: u64,
}

impl Authority {
    pub(crate) fn generate(name: &str, now: i64) -> Result<Self, PkiError> {
        let key = new_key()?;
        let mut params = params(name, Vec::new(), now, AUTHORITY_LIFETIME.as_secs())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { certificate, key: Secret::new(key.serialize_pem()) })
    }

    /// Whether the first certificate in `pem` is from this CA. Each of a cluster's CAs has its own name.
    pub fn has_issued(&self, pem: &str) -> bool {
        issuer_of(pem).is_some_and(|issuer| self.is_named(&issuer))
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        issuer_of(&self.certificate).is_some_and(|own| own == name)
    }

    pub(crate) fn key(&self) -> &Secret {
        &self.key
    }

    /// The certificate, then its key.
    pub(crate) fn bundle(&self) -> String {
        format!("{}{}", self.certificate, self.key.expose())
    }

    pub fn from_bundle(bundle: &str) -> Result<Self, PkiError> {
        let (certificate, key) = split_bundle(bundle).ok_or(PkiError::Damaged)?;
        Ok(Self { certificate: certificate.to_owned(), key: Secret::new(key) })
    }

    /// A new certificate followed by its new key.
    pub fn issue(&self, request: &CertificateRequest, now: i64) -> Result<Secret, PkiError> {
        use ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};

        let names = request.names.iter().cloned().collect();
        let mut params = params(&request.common_name, names, now, request.lifetime_seconds)?;
        if let Some(organization) = &request.organization {
            params.distinguished_name.push(DnType::OrganizationName, organization);
        }
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = match request.usage {
            Usage::Client => vec![ClientAuth],
            Usage::Server => vec![ServerAuth],
            Usage::Both => vec![ServerAuth, ClientAuth],
        };
        let issuer =
            Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(self.key.expose())?)?;
        let key = new_key()?;
        Ok(Secret::new(params.signed_by(&key, &issuer)?.pem() + &key.serialize_pem()))
    }
}

impl CertificateRequest {
    pub(crate) fn client(user: &str, group: Option<&str>, lifetime: Duration) -> Self {
        Self {
            common_name: user.to_owned(),
            organization: group.map(str::to_owned),
            names: BTreeSet::new(),
            usage: Usage::Client,
            lifetime_seconds: lifetime.as_secs(),
        }
    }

    pub(crate) fn serving(self, usage: Usage, names: impl IntoIterator<Item = String>) -> Self {
        let names = names.into_iter().map(|name| match name.parse::<IpAddr>() {
            Ok(address) => address.to_string(),
            Err(_) => name,
        });
        Self { names: names.collect(), usage, ..self }
    }

    /// Whether this certificate and key are whole, say what is asked, and are not yet due.
    pub fn is_met_by(&self, bundle: &str, now: i64) -> bool {
        let whole = split_bundle(bundle).is_some_and(|(_, key)| KeyPair::from_pem(key).is_ok());
        let fits = inspect(bundle, |certificate| {
            let subject = certificate.subject();
            let user = subject.iter_common_name().next().and_then(|name| name.as_str().ok());
            let group = subject.iter_organization().next().and_then(|name| name.as_str().ok());
            let names = certificate.subject_alternative_name().ok().flatten();
            let names = names.iter().flat_map(|names| &names.value.general_names).map(name_text);
            let validity = Validity::from(certificate);
            user == Some(&self.common_name)
                && group == self.organization.as_deref()
                && names.collect::<Option<BTreeSet<_>>>().as_ref() == Some(&self.names)
                && validity.lifetime() <= self.lifetime_seconds
                && !validity.is_due(now)
        });
        whole && fits == Some(true)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Validity {
    not_before: i64,
    pub not_after: i64,
}

impl Validity {
    /// Of the first certificate in some PEM text.
    pub fn of(pem: &str) -> Option<Self> {
        inspect(pem, |certificate| certificate.into())
    }

    pub fn covers(self, now: i64) -> bool {
        (self.not_before..self.not_after).contains(&now)
    }

    /// In its last third, expired, or dated in the future by a clock that has since been put right.
    fn is_due(self, now: i64) -> bool {
        !self.covers(now) || self.not_after.abs_diff(now) < self.lifetime() / 3
    }

    fn lifetime(self) -> u64 {
        self.not_after.abs_diff(self.not_before + BACKDATE)
    }
}

impl From<&X509Certificate<'_>> for Validity {
    fn from(certificate: &X509Certificate<'_>) -> Self {
        let validity = certificate.validity();
        Self {
            not_before: validity.not_before.timestamp(),
            not_after: validity.not_after.timestamp(),
        }
    }
}

/// The name of the CA that has issued the first certificate in some PEM text.
pub fn issuer_of(pem: &str) -> Option<String> {
    inspect(pem, |certificate| certificate.issuer().to_string())
}

/// A DNS name or an address as text; `None` for any other kind of name.
pub(crate) fn name_text(name: &GeneralName<'_>) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some((*name).to_owned()),
        GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(*bytes)
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from))
            .map(|address| address.to_string())
            .ok(),
        _ => None,
    }
}

pub(crate) fn split_bundle(bundle: &str) -> Option<(&str, &str)> {
    bundle.find("-----BEGIN PRIVATE KEY-----").map(|at| bundle.split_at(at))
}

fn inspect<T>(pem: &str, look: impl FnOnce(&X509Certificate<'_>) -> T) -> Option<T> {
    let block = Pem::iter_from_buffer(pem.as_bytes())
        .map_while(Result::ok)
        .find(|block| block.label == "CERTIFICATE")?;
    Some(look(&block.parse_x509().ok()?))
}

fn params(
    common_name: &str,
    names: Vec<String>,
    now: i64,
    lifetime: u64,
) -> Result<CertificateParams, PkiError> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = OffsetDateTime::from_unix_timestamp(now - BACKDATE)?;
    params.not_after = OffsetDateTime::from_unix_timestamp(now.saturating_add_unsigned(lifetime))?;
    params.serial_number = Some(SerialNumber::from_slice(&random::<16>()?));
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

pub(crate) fn new_key() -> Result<KeyPair, PkiError> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], PkiError> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000;

    fn request() -> CertificateRequest {
        CertificateRequest::client("user", Some("group"), Duration::from_secs(3000))
            .serving(Usage::Server, ["node".to_owned(), "2001:db8:0::1".to_owned()])
    }

    fn issued() -> String {
        let authority = Authority::generate("test", NOW).unwrap();
        let reread = Authority::from_bundle(&authority.bundle()).unwrap();
        reread.issue(&request(), NOW).unwrap().expose().to_owned()
    }

    #[test]
    fn a_certificate_is_due_in_its_last_third_and_before_its_start() {
        let bundle = issued();
        let met = |now| request().is_met_by(&bundle, now);
        assert!(met(NOW) && met(NOW + 1999));
        assert!(!met(NOW + 2001) && !met(NOW + 9000) && !met(NOW - 301));
    }

    #[test]
    fn a_changed_request_or_a_cut_file_needs_a_new_certificate() {
        let bundle = issued();
        let mut more_names = request();
        more_names.names.insert("other".to_owned());
        assert!(!more_names.is_met_by(&bundle, NOW));
        assert!(!CertificateRequest { lifetime_seconds: 60, ..request() }.is_met_by(&bundle, NOW));
        assert!(!request().is_met_by(&bundle[..bundle.len() - 40], NOW));
    }
}
