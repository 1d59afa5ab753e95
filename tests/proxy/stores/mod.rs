//! The contract that every store keeps. Unlike the other tests here, these call the library.

mod contract;

use onceward::config::Sources;
use onceward::store::{Access, AnyStore, Opener};

/// Two handles on one store, as two workers have.
async fn open(store: &str) -> [AnyStore; 2] {
    let config = format!("upstream.url = 'http://127.0.0.1:9'\nclient.auth = 'none'\n{store}");
    let settings = Sources::default().parse(&config).unwrap();
    let opener = Opener::new(&settings.store, Access::Serve).unwrap();
    opener.admit(&[], None).await.unwrap();
    [opener.ledger().store, opener.ledger().store]
}

macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod embedded {$(
            #[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::contract::$test(super::open(&format!("store.path = {:?}", folder.path())).await).await;
            }
        )*}

        mod redis {$(
            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn $test() {
                let redis = crate::support::RedisServer::start(&[]);
                // A prefix with a glob's special characters.
                let store = format!("[store]\nurl = {:?}\nprefix = 'a*[b]?:'\ntimeout = '30s'", redis.url());
                super::contract::$test(super::open(&store).await).await;
            }
        )*}

        mod cluster {$(
            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn $test() {
                let cluster = crate::support::Cluster::start(0);
                super::contract::$test(super::open(&(cluster.as_store() + "replicas = 0\ntimeout = '30s'")).await).await;
            }
        )*}
    };
}

on_every_store!(
    a_write_needs_the_expected_version_or_its_own,
    one_of_many_simultaneous_claims_wins,
    an_expired_row_is_absent_everywhere,
    a_list_pages_through_every_due_row_once_and_in_order,
    random_writes_behave_like_a_map,
    a_scan_finds_rows_by_kind_and_by_key,
);
