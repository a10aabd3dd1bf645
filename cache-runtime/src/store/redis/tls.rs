//! TLS by rustls, behind the `tls` feature.

use crate::model::Error;
use crate::store::Certificates;

impl Tls {
    pub(super) fn if_wanted(wanted: bool, given: &Certificates) -> Result<Option<Self>, Error> {
        if wanted {
            Self::new(given).map(Some)
        } else if given.roots.is_some() || given.identity.is_some() {
            Err(Error::config("certificates were given, but the URL does not start with rediss"))
        } else {
            Ok(None)
        }
    }
}

#[cfg(feature = "tls")]
pub(super) use self::rustls::Tls;

#[cfg(not(feature = "tls"))]
#[derive(Clone)]
pub(super) enum Tls {}

#[cfg(not(feature = "tls"))]
impl Tls {
    fn new(_: &Certificates) -> Result<Self, Error> {
        Err(Error::config("a rediss URL needs the `tls` feature of cache-runtime"))
    }

    pub(super) async fn wrap<S>(&self, _: &str, _: S) -> std::io::Result<S> {
        match *self {}
    }
}

#[cfg(feature = "tls")]
mod rustls {
    use std::fmt::Display;
    use std::io;
    use std::sync::Arc;

    use tokio::net::TcpStream;
    use tokio_rustls::TlsConnector;
    use tokio_rustls::client::TlsStream;
    use tokio_rustls::rustls::pki_types::pem::PemObject;
    use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
    use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

    use super::{Certificates, Error};

    #[derive(Clone)]
    pub(in super::super) struct Tls(TlsConnector);

    impl Tls {
        pub(super) fn new(given: &Certificates) -> Result<Self, Error> {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(match &given.roots {
                Some(pem) => certificates(pem, "the CA")?,
                None => rustls_native_certs::load_native_certs().certs,
            });
            if roots.is_empty() {
                return Err(Error::config("there is no usable CA certificate to trust"));
            }
            // The application's provider if it has installed one. ring is the one that builds quickly.
            #[allow(deprecated)]
            let provider = crypto::CryptoProvider::get_default()
                .cloned()
                .unwrap_or_else(|| Arc::new(crypto::ring::default_provider()));
            let builder = ClientConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions()
                .map_err(invalid("the crypto provider"))?
                .with_root_certificates(roots);
            let config = match &given.identity {
                None => builder.with_no_client_auth(),
                Some((chain, key)) => {
                    // The parser's own message can quote a line of the key.
                    let key = PrivateKeyDer::from_pem_slice(key)
                        .map_err(|_| Error::config("the client's private key is not valid PEM"))?;
                    builder
                        .with_client_auth_cert(certificates(chain, "the client certificate")?, key)
                        .map_err(invalid("the client certificate"))?
                }
            };
            Ok(Self(Arc::new(config).into()))
        }

        pub(in super::super) async fn wrap(
            &self,
            host: &str,
            socket: TcpStream,
        ) -> io::Result<TlsStream<TcpStream>> {
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            self.0.connect(name, socket).await
        }
    }

    fn certificates(pem: &[u8], what: &'static str) -> Result<Vec<CertificateDer<'static>>, Error> {
        CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(invalid(what))
    }

    fn invalid<E: Display>(what: &'static str) -> impl Fn(E) -> Error {
        move |cause| Error::config(format!("{what} is not usable: {cause}"))
    }
}
