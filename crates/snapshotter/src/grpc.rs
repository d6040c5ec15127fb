//! The way from a socket to the [`Snapshotter`].

use std::convert::Infallible;
use std::io;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use prost::Message;
use tokio::signal::unix::{SignalKind, signal};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::messages::{
    Info, InfoResponse, KeyRequest, Kind, ListRequest, ListResponse, Mount, MountsResponse, SERVICE, UsageResponse,
};
use crate::{Added, Result, Snapshotter};

/// A record takes up to 64 KiB, and a client takes messages of up to 4 MiB unless it says otherwise.
const INFOS_PER_MESSAGE: usize = 50;

/// Answers calls until SIGTERM or SIGINT, and finishes those under way. `ready` is called once those signals are heard.
///
/// # Errors
/// The system refused a thread or a descriptor.
pub fn serve(listener: UnixListener, snapshotter: Snapshotter, ready: impl FnOnce()) -> io::Result<()> {
    let snapshotter = Arc::new(snapshotter);
    let service = service_fn(move |request| {
        let call = Call { snapshotter: snapshotter.clone(), request };
        async { Ok::<_, Infallible>(call.answer().await) }
    });
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let connections = UnixListenerStream::new(tokio::net::UnixListener::from_std(listener)?);
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let end = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        };
        ready();
        let server = tonic::transport::Server::builder();
        server.serve_with_incoming_shutdown(service, connections, end).await.map_err(io::Error::other)
    })
}

struct Call {
    snapshotter: Arc<Snapshotter>,
    request: http::Request<Body>,
}

impl Call {
    async fn answer(self) -> http::Response<Body> {
        let path = self.request.uri().path().to_owned();
        match path.strip_prefix(SERVICE).unwrap_or_default() {
            "Prepare" => self.unary(|it, request| it.create(Kind::Active, request).map(mounts)).await,
            "View" => self.unary(|it, request| it.create(Kind::View, request).map(mounts)).await,
            "Mounts" => self.unary(|it, KeyRequest { key }| it.mount(&key).map(mounts)).await,
            "Commit" => self.unary(Snapshotter::commit).await,
            "Remove" => self.unary(|it, KeyRequest { key }| it.remove(&key)).await,
            "Stat" => self.unary(|it, KeyRequest { key }| it.stat(&key).map(info)).await,
            "Update" => self.unary(|it, request| it.update(request).map(info)).await,
            "List" => self.list().await,
            "Usage" => self.unary(|it, KeyRequest { key }| it.usage(&key).map(usage)).await,
            "Cleanup" => self.unary(|it, ()| it.cleanup()).await,
            _ => Status::unimplemented(format!("pandofs does not serve {path}")).into_http(),
        }
    }

    async fn unary<Q, A>(self, work: fn(&Snapshotter, Q) -> Result<A>) -> http::Response<Body>
    where
        Q: Message + Default + 'static,
        A: Message + 'static,
    {
        let service = service_fn(|request| on_own_thread(self.snapshotter.clone(), request, work));
        Grpc::new(ProstCodec::<A, Q>::default()).unary(service, self.request).await
    }

    async fn list(self) -> http::Response<Body> {
        let work = |snapshotter: &Snapshotter, ListRequest { filters }| {
            let infos = snapshotter.list(&filters)?;
            let messages = infos.chunks(INFOS_PER_MESSAGE).map(|infos| Ok(ListResponse { infos: infos.into() }));
            Ok(tokio_stream::iter(Vec::from_iter(messages)))
        };
        let service = service_fn(|request| on_own_thread(self.snapshotter.clone(), request, work));
        Grpc::new(ProstCodec::<ListResponse, ListRequest>::default()).server_streaming(service, self.request).await
    }
}

/// The work runs to its end even if the caller hangs up.
async fn on_own_thread<Q: Send + 'static, A: Send + 'static>(
    snapshotter: Arc<Snapshotter>,
    request: Request<Q>,
    work: fn(&Snapshotter, Q) -> Result<A>,
) -> std::result::Result<Response<A>, Status> {
    let outcome = tokio::task::spawn_blocking(move || work(&snapshotter, request.into_inner())).await;
    Ok(Response::new(outcome.map_err(|error| Status::internal(format!("pandofs met a bug of its own: {error}")))??))
}

fn mounts(mount: Mount) -> MountsResponse {
    MountsResponse { mounts: vec![mount] }
}

fn info(info: Info) -> InfoResponse {
    InfoResponse { info: Some(info) }
}

fn usage(Added { size_bytes, files }: Added) -> UsageResponse {
    let signed = |number| i64::try_from(number).unwrap_or(i64::MAX);
    UsageResponse { size_bytes: signed(size_bytes), inodes: signed(files) }
}
