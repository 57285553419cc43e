//! Stowage runs workflows whose data lies in several clouds, for the least money within their deadline.
