//! The gateway that new requests go to. A reload replaces it, and requests under way finish on the one they began with.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use axum::Router;
use hyper_util::service::TowerToHyperService;

use super::Shared;

#[derive(Clone)]
pub struct Current(Arc<ArcSwap<Serving>>);

pub(super) struct Serving {
    pub app: Shared,
    pub routes: TowerToHyperService<Router>,
}

impl Serving {
    fn new(app: Shared) -> Arc<Self> {
        Arc::new(Self { routes: TowerToHyperService::new(crate::api::router(app.clone())), app })
    }
}

impl Current {
    pub fn new(app: Shared) -> Self {
        Self(Arc::new(Serving::new(app).into()))
    }

    pub fn app(&self) -> Shared {
        self.get().app.clone()
    }

    pub fn replace(&self, app: Shared) {
        self.0.store(Serving::new(app));
    }

    /// From now on, only listeners are served.
    pub(super) fn keep_only_tunnels(&self) {
        let routes = TowerToHyperService::new(crate::api::tunnels::while_stopping(self.app()));
        self.0.store(Arc::new(Serving { app: self.app(), routes }));
    }

    pub(super) fn get(&self) -> Guard<Arc<Serving>> {
        self.0.load()
    }
}
