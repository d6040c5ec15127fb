//! Changing the root of the tree. Every change goes through here, so that the survey can follow it.

use std::sync::Arc;

use super::survey::Survey;
use crate::engine::versions::Versions;
use crate::options::Shape;
use crate::read::Context;
use crate::tree::{Change, Edge, Layer, Node, Reshaper, Tree};

/// Reshaping a node takes time that grows faster than its layers, so the root gets a few at a time.
const LAYERS_AT_ONCE: usize = 32;

pub(super) struct Root {
    context: Arc<Context>,
    versions: Arc<Versions>,
    /// Made by the first round of tidying, so that opening a store does not wait for it.
    survey: Option<Survey>,
}

impl Root {
    pub(super) fn new(context: &Arc<Context>, versions: &Arc<Versions>) -> Self {
        Self { context: context.clone(), versions: versions.clone(), survey: None }
    }

    pub(super) fn tree(&self) -> Arc<Tree> {
        self.versions.tree()
    }

    pub(super) fn shape(&self) -> Shape {
        self.context.shape
    }

    pub(super) fn survey(&mut self) -> (&mut Survey, &Context) {
        (self.survey.get_or_insert_with(|| Survey::of(self.versions.tree().root.as_ref())), &self.context)
    }

    pub(super) fn live_nodes(&self) -> Option<usize> {
        self.survey.as_ref().map(|survey| survey.census.len())
    }

    fn reshaper(&self) -> Reshaper<'_> {
        Reshaper { shape: self.context.shape, reader: Some(&self.context.reader) }
    }

    /// Moves the inbox into the root, and does all that needs only headers. Returns whether there was anything.
    pub(super) fn take_inbox(&mut self) -> bool {
        let tree = self.tree();
        let is_due = !tree.inbox.is_empty() || tree.summary().needs_reshaping;
        if is_due {
            self.replace(self.reshaper().cover(tree.inbox.clone(), tree.root.clone()), tree.inbox.len());
        }
        is_due
    }

    /// Puts layers over all that has been sealed.
    pub(super) fn cover(&mut self, layers: &[Layer]) {
        self.take_inbox();
        let reshaper = self.reshaper();
        let cover = |root, layers: &[Layer]| reshaper.do_chores(reshaper.cover(layers.to_vec(), root));
        self.replace(layers.chunks(LAYERS_AT_ONCE).fold(self.tree().root.clone(), cover), 0);
    }

    /// Applies a change to the nodes that `enter` leads to.
    pub(super) fn rewrite(&mut self, enter: impl Fn(&Node) -> bool, apply: impl FnMut(&Node) -> Change) {
        if let Some(root) = &self.tree().root {
            self.replace(self.reshaper().rewrite(root, enter, apply), 0);
        }
    }

    /// Empties the buffers of the chosen nodes that `enter` leads to.
    pub(super) fn flush(&mut self, enter: impl Fn(&Node) -> bool, is_chosen: impl Fn(&Node) -> bool) {
        let context = self.context.clone();
        let reshaper = Reshaper { shape: context.shape, reader: Some(&context.reader) };
        self.rewrite(enter, |node| is_chosen(node).then(|| vec![reshaper.flush(node.draft())]));
    }

    fn replace(&mut self, root: Option<Edge>, taken_layers: usize) {
        let root = self.reshaper().do_chores(root);
        if let Some(survey) = &mut self.survey {
            survey.follow(root.as_ref());
        }
        self.versions.replace_root(root, taken_layers);
    }
}
