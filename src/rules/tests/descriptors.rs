use crate::rules::descriptors::{Capacity, Demand};
use crate::rules::share::spare;

fn capacity(open_files: usize, workers: usize) -> Capacity {
    let demand = Demand {
        open_files,
        workers,
        connections: 20_000,
        in_flight: 20_000,
    };
    demand.capacity()
}

#[test]
fn connections_follow_the_open_files_until_the_config_is_met() {
    for (open_files, connections, requests, late_answers) in [
        (0, 1, 1, 0),
        (1024, 368, 276, 59),
        (20_000, 8716, 6537, 1364),
        (65_536, 20_000, 15_000, 13_201),
        (usize::MAX, 20_000, 15_000, 20_000),
    ] {
        let capacity = capacity(open_files, 2);
        assert_eq!(capacity.connections, connections, "{open_files}");
        assert_eq!(capacity.requests, requests, "{open_files}");
        assert_eq!(capacity.late_answers, late_answers, "{open_files}");
    }
}

#[test]
fn sockets_leave_a_reserve_and_requests_leave_a_connection() {
    for open_files in [256, 1024, 4096, 20_000, 1 << 20] {
        for workers in [1, 2, 64] {
            let capacity = capacity(open_files, workers);
            let sockets =
                capacity.admin_connections + capacity.connections + capacity.upstream_connections;
            assert!(sockets + 64 <= open_files, "{capacity:?}");

            let requests = capacity.requests + spare(capacity.requests);
            assert!(requests < capacity.connections, "{capacity:?}");
            let upstream = requests + capacity.late_answers;
            assert!(upstream < capacity.upstream_connections, "{capacity:?}");
        }
    }
}
