//! A throwaway certificate authority.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

/// A private authority and the two certificates it signed, all in PEM.
#[derive(Clone, Debug)]
pub struct Certificates {
    /// The authority's certificate, for a client to trust.
    pub ca: String,
    /// A certificate for a client to present.
    pub client_cert: String,
    /// The PKCS #8 key of `client_cert`.
    pub client_key: String,
    pub(crate) server_cert: String,
    pub(crate) server_key: String,
}

impl Certificates {
    /// Makes a new authority, unrelated to any other.
    pub fn generate() -> Self {
        Self::try_generate().expect("generate certificates")
    }

    fn try_generate() -> Result<Self, rcgen::Error> {
        let mut authority = params("testbed authority", &[])?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate()?;
        let ca = authority.self_signed(&key)?.pem();
        let issuer = Issuer::new(authority, key);

        let issue = |name, hosts| {
            let key = KeyPair::generate()?;
            let certificate = params(name, hosts)?.signed_by(&key, &issuer)?;
            Ok::<_, rcgen::Error>((certificate.pem(), key.serialize_pem()))
        };
        let (server_cert, server_key) = issue("testbed server", &["localhost", "127.0.0.1"])?;
        let (client_cert, client_key) = issue("testbed client", &["client.test"])?;
        Ok(Self { ca, client_cert, client_key, server_cert, server_key })
    }
}

fn params(name: &str, hosts: &[&str]) -> Result<CertificateParams, rcgen::Error> {
    let mut params =
        CertificateParams::new(hosts.iter().map(|&host| host.into()).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}
