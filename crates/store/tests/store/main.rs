//! One suite, run on both databases.
#![expect(clippy::unwrap_used, reason = "helpers of tests")]

/// Makes two tests of each `async fn(Site)`.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test(crate::support::Site::sqlite()).await;
            }

            #[tokio::test]
            async fn postgres() {
                if let Some(site) = crate::support::Site::postgres() {
                    super::$test(site).await;
                }
            }
        }
    )*};
}

mod budgets;
mod certificates;
mod damage;
mod definitions;
mod deletion;
mod keys;
mod lists;
mod log;
mod nodes;
mod opening;
mod segments;
mod support;
mod transcripts;
mod transfer;
mod usage;
