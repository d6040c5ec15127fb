//! Where a server's messages go: the system log, standard error or a file.

use std::ffi::CString;
use std::fmt::{Debug, Write as _};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::failure::{About, Result};
use crate::output::shown;

enum Log {
    System,
    StandardError,
    File(File),
}

pub(super) fn open(file: &Path) -> Result<File> {
    File::options().append(true).create(true).open(file).about(shown(file))
}

pub(super) fn start(file: Option<&File>, in_background: bool) -> Result<()> {
    let log = match file {
        Some(file) => Log::File(file.try_clone()?),
        None if in_background => {
            // SAFETY: the name is a static C string, which the C library may keep.
            unsafe { libc::openlog(c"pandofs".as_ptr(), libc::LOG_PID, libc::LOG_DAEMON) };
            Log::System
        }
        None => Log::StandardError,
    };
    tracing::subscriber::set_global_default(log)?;
    std::panic::set_hook(Box::new(|panic| tracing::error!("{}", panic.to_string().replace('\n', " "))));
    Ok(())
}

impl Log {
    fn write(&self, level: Level, message: &str) -> io::Result<()> {
        let (priority, label) = match level {
            Level::ERROR => (libc::LOG_ERR, "error: "),
            Level::WARN => (libc::LOG_WARNING, "warning: "),
            _ => (libc::LOG_INFO, ""),
        };
        match self {
            Self::System => {
                let message = CString::new(message.replace('\0', "\\0"))?;
                // SAFETY: the format takes exactly one C string.
                unsafe { libc::syslog(priority, c"%s".as_ptr(), message.as_ptr()) };
                Ok(())
            }
            Self::StandardError => writeln!(io::stderr(), "pandofs: {label}{message}"),
            Self::File(file) => {
                let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
                // One write for each line keeps the lines of several threads or servers apart.
                let line = format!("{seconds:.3} pandofs[{}]: {label}{message}\n", std::process::id());
                (&*file).write_all(line.as_bytes())
            }
        }
    }
}

/// Only events are logged; spans are not tracked.
impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= Level::INFO
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        // A full or missing log must not stop the file system.
        let _ = self.write(*event.metadata().level(), &message);
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
