//! What an error from Redis means, for the op and for the connection.

use std::sync::Arc;

use super::trip::{Detour, Outcome};
use crate::store::{Fault, Reply};

/// What the answers to a batch say of the connection.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) lost_script: bool,
    pub(super) refusal: Option<Arc<str>>,
    pub(super) unfit: Option<String>,
}

impl Verdict {
    pub(super) fn note_misfit(&mut self) {
        self.unfit = Some("the server's answer does not fit the command".into());
    }

    pub(super) fn judge(&mut self, code: &str, details: &str) -> Outcome {
        match code {
            "NOSCRIPT" => {
                self.lost_script = true;
                Err(Box::new(Detour::Again))
            }
            "MOVED" | "ASK" => {
                Detour::redirect(code == "ASK", details).map_or(Ok(Reply::UNREACHABLE), Err)
            }
            "CLUSTERDOWN" | "TRYAGAIN" => Ok(Reply::UNREACHABLE),
            _ if matches!(code, "READONLY" | "LOADING" | "MASTERDOWN" | "BUSY" | "NOAUTH")
                // Redis 6 wraps a script's errors.
                || details.contains("-READONLY") =>
            {
                self.unfit = Some(format!("{code} {details}"));
                Ok(Reply::UNREACHABLE)
            }
            _ => {
                // An unknown command is quoted with its arguments, which hold keys and values.
                let cause = details.split(", with args").next().unwrap_or_default();
                let refusal = self.refusal.get_or_insert_with(|| format!("{code} {cause}").into());
                Ok(Reply::Failed(Fault::Refused(refusal.clone())))
            }
        }
    }
}
