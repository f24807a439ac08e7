# shellcheck shell=bash
# What MPI programs do beyond plain streams. mpi.sh and network.sh name the contenders.

# untuned_rows GROUP-PREFIX TITLE
untuned_rows() {
    row "$1work" unexpected:8 M/s 1 "$2 unexpected, 8 B"
    row "$1work" unexpected:3001 GB/s 1 "$2 unexpected, 3 kB"
    row "$1work" unexpected:100001 GB/s 1 "$2 unexpected, 100 kB"
    row "$1work" backlog:8 M/s 1 "$2 8,000 unexpected, scattered"
    row "$1work" any-source:8 M/s 1 "$2 any source, 8 B"
    row "$1work" small-blocks:4000 GB/s 1 "$2 8 B blocks, 4 kB"
    row "$1work" small-blocks:1000000 GB/s 1 "$2 8 B blocks, 1 MB"
    row "$1work" large-blocks:32000 GB/s 1 "$2 1 kB blocks, 32 kB"
    row "$1work" large-blocks:2000000 GB/s 1 "$2 1 kB blocks, 2 MB"
    row "$1work" busy-sender:1000000 us 1 "$2 1 MB, sender computes"
    row "$1work" busy-receiver:1000000 us 1 "$2 1 MB, receiver computes"
    row "$1work" tail:8 ns 1 "$2 99th percentile, 8 B"
    row "$1work" tail:20000 ns 1 "$2 99th percentile, 20 kB"
    collective_rows "$1work" "$2 2 ranks" 1000000
    row "$1work" allreduce:8 us 1 "$2 2 ranks, allreduce 8 B"

    row "$1threads" latency:8 ns 1 "$2 thread-safe latency, 8 B"
    row "$1threads" rate:8 M/s 1 "$2 thread-safe rate, 8 B"
    row "$1threads" threads:8 M/s 1 "$2 4 threads, 8 B"
    row "$1threads" threads:100001 GB/s 1 "$2 4 threads, 100 kB"

    row "$1mpi16" crowded:8 ns 1 "$2 latency, 14 peers asleep"
    row "$1mpi16" server:200 us 1 "$2 serving 15 peers, 200 B"
    collective_rows "$1mpi16" "$2 16 ranks" 100000
}

# collective_rows GROUP TITLE LARGE-SIZE
collective_rows() {
    local test
    row "$1" barrier:0 us 1 "$2, barrier"
    for test in broadcast allgather alltoall; do
        row "$1" $test:8 us 1 "$2, $test 8 B"
    done
    for test in broadcast allreduce allgather alltoall; do
        row "$1" "$test:$3" us 1 "$2, $test $(($3 / 1000)) kB"
    done
    row "$1" init:0 ms 1 "$2, MPI_Init"
    row "$1" finalize:0 ms 1 "$2, MPI_Finalize"
}

untuned_rows '' Shm:
untuned_rows net- Net:
row net-mpi16 allreduce:8 us 1 "Net: 16 ranks, allreduce 8 B"
