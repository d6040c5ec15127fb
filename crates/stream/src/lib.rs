//! Sends pandofs snapshots through pipes and S3.
