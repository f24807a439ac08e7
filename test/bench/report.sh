#!/bin/bash
# bench/run's choice of rows, and its verdicts, on a suite with known figures.
source test/bench/expect.sh

SUITES=$(mktemp -d)
trap 'rm -rf "$SUITES"' EXIT
export SUITES SAMPLES=$SUITES/samples ROUNDS=7

cat > "$SUITES/known.sh" << 'END'
row g fast:8 ns 2 Fast
row g slow:8 M/s 2 Slow
row g capped:1000 GB/s 3 Capped
row g uncapped:1000 GB/s 1.5 Uncapped
row g bare:8 ns floor Bare
row g distant:8 ns 2 Distant
row g drifting:8 ns 2 Drifting
sweep g step ns 64
contender g skua printf '%s\n' 'fast:8 50 0 60 60' 'slow:8 100 0 60 60' 'capped:1000 50 45 60 60' \
    'uncapped:1000 100 90 60 60' 'bare:8 80 60 60 60' 'distant:8 300 0 250 250' \
    'drifting:8 1 0 60 250' 'step:8 50 0 60 60' 'step:16 60 0 60 60' 'step:17 90 0 60 60'
contender g good printf '%s\n' 'fast:8 100 0 60 60' 'slow:8 125 0 60 60' 'capped:1000 100 0 60 60' \
    'uncapped:1000 140 0 60 60' 'distant:8 330 0 250 250' 'step:8 40 0 60 60' 'step:16 70 0 60 60'
contender g poor printf '%s\n' 'fast:8 400 0 60 60'
contender g broken false
END

CONTENDERS='skua *oo*' succeeds bench/run
shows '^Fast ns 50.0 100 good - 2.00x 7 2x met$'
shows '^Slow M/s 10.0 8.00 good - 1.25x 7 2x MISSED$'
shows '^Capped GB/s 20.0 10.0 good 22.2 2.00x 7 3x met at the floor$'
shows '^Uncapped .* 1.5x MISSED$'
shows '^Bare .* floor MISSED$'
shows '^Distant .* 1.10x 7 1x met$'
lacks '^Drifting'
shows 'Dropped.* 7 of 91 '

export CONTENDERS='skua good'
ROWS=fast ROUNDS=3 succeeds bench/run
shows '^Fast .* 3 2x met\?$'
lacks '^Slow'
ROWS=g/fast:8 ROUNDS=4 KEEP=1 succeeds bench/run
shows '^Fast .* 7 2x met$'

printf 'sample skua g/fast:8 %d 0 60 60\n' 900 20 5 1000 10 > "$SAMPLES"
ROUNDS=0 KEEP=1 succeeds bench/run
shows '^Fast ns 20.0 '

SIZES='17 8 16' succeeds bench/run sweep
shows '^8 .* BEHIND$'
shows '^16 .* 1.17x 7$'
shows '^17 .* CLIFF$'
SIZES='17 8 16' succeeds bench/run grid
shows '^. .g/step. . 50.0 ns<br>\*\*0.80\*\* . 60.0 ns<br>1.17 . 90.0 ns .$'
shows '^g/step:[0-9]+ ' 1
shows '^g/step:8 ns 50.0 40.0 good - 0.80x 7 near$'
SIZES='17 8 16' PLOT=$SUITES/plot.svg succeeds bench/run sweep
succeeds cat "$SUITES/plot.svg"
shows '>(skua|good|g/step, cores near)</t(span|ext)>' 3

CONTENDERS='' fails bench/run
shows '^Failed: broken on g$'
shows '^Fast .* met$'
ROWS=nothing fails bench/run
shows "no row matches 'nothing'"
SIZES='8;true' fails bench/run sweep
shows 'not a whole number'
