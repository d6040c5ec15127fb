//! The messages of the service `containerd.services.snapshots.v1.Snapshots`.
//!
//! They are declared here because the `containerd-snapshots` crate needs `protoc` to build. Requests of the same shape
//! share a type. Field 1 of each request names the snapshotter, and is left out since a socket has only one.

#![allow(missing_docs, reason = "containerd's interface gives the fields their meanings")]

use std::collections::BTreeMap;

use prost::{Enumeration, Message};
pub use prost_types::{FieldMask, Timestamp};

/// What the path of each method starts with.
pub const SERVICE: &str = "/containerd.services.snapshots.v1.Snapshots/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Kind {
    Unknown = 0,
    View = 1,
    Active = 2,
    Committed = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct Info {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub parent: String,
    #[prost(enumeration = "Kind", tag = 3)]
    pub kind: i32,
    #[prost(message, optional, tag = 4)]
    pub created: Option<Timestamp>,
    #[prost(message, optional, tag = 5)]
    pub updated: Option<Timestamp>,
    #[prost(btree_map = "string, string", tag = 6)]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Mount {
    #[prost(string, tag = 1)]
    pub file_system: String,
    #[prost(string, tag = 2)]
    pub source: String,
    #[prost(string, repeated, tag = 4)]
    pub options: Vec<String>,
}

/// For `Prepare` and `View`.
#[derive(Clone, PartialEq, Message)]
pub struct CreateRequest {
    #[prost(string, tag = 2)]
    pub key: String,
    #[prost(string, tag = 3)]
    pub parent: String,
    #[prost(btree_map = "string, string", tag = 4)]
    pub labels: BTreeMap<String, String>,
}

/// For `Mounts`, `Remove`, `Stat` and `Usage`.
#[derive(Clone, PartialEq, Message)]
pub struct KeyRequest {
    #[prost(string, tag = 2)]
    pub key: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CommitRequest {
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub key: String,
    #[prost(btree_map = "string, string", tag = 4)]
    pub labels: BTreeMap<String, String>,
    #[prost(string, tag = 5)]
    pub parent: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct UpdateRequest {
    #[prost(message, optional, tag = 2)]
    pub info: Option<Info>,
    #[prost(message, optional, tag = 3)]
    pub fields: Option<FieldMask>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListRequest {
    #[prost(string, repeated, tag = 2)]
    pub filters: Vec<String>,
}

/// From `Prepare`, `View` and `Mounts`.
#[derive(Clone, PartialEq, Message)]
pub struct MountsResponse {
    #[prost(message, repeated, tag = 1)]
    pub mounts: Vec<Mount>,
}

/// From `Stat` and `Update`.
#[derive(Clone, PartialEq, Message)]
pub struct InfoResponse {
    #[prost(message, optional, tag = 1)]
    pub info: Option<Info>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListResponse {
    #[prost(message, repeated, tag = 1)]
    pub infos: Vec<Info>,
}

#[derive(Clone, PartialEq, Message)]
pub struct UsageResponse {
    #[prost(int64, tag = 1)]
    pub size_bytes: i64,
    #[prost(int64, tag = 2)]
    pub inodes: i64,
}
