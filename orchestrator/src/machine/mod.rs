//! What a machine lends: process trees, servers, ports and GPUs.
