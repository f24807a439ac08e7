# Compares the samples that bench/run gathered. mode is its mode; near is the time in nanoseconds
# below which a line's crossing counts as near. The input has two kinds of line:
#   row GROUP/TEST:SIZE UNIT TARGET TITLE...
#   sample CONTENDER GROUP/TEST:SIZE TIME FLOOR BEFORE AFTER

BEGIN {
    ENOUGH = 7        # Samples for a firm verdict.
    OF_FLOOR = 0.85   # Meets a target that lies beyond the floor.
    CLIFF = 1.3
    split("near far", states)
}

$1 == "row" {
    rows[++row_count] = $2
    target[$2] = $4
    split($2, parts, ":")
    test[$2] = parts[1]
    size[$2] = parts[2] + 0
    unit[$2] = $3 == "GB/s" && !size[$2] ? "M/s" : $3
    for (i = 5; i <= NF; i++)
        title[$2] = title[$2] (i > 5 ? " " : "") $i
}

$1 == "sample" && $3 in unit {
    enter($3, $2)
    enter(test[$3], $2)
    samples++
    add($3, "any", $2, $4)
    if (state_of($6) != state_of($7)) {
        dropped++
        next
    }
    add($3, state_of($6), $2, $4)
    if ($5 > 0)
        add($3, state_of($6), "(floor)", $5)
}

# In a row, or in a whole test.
function enter(contest, name) {
    if (!entered[contest, name]++)
        contenders[contest] = contenders[contest] " " name
}

function state_of(line) {
    return line < near ? "near" : "far"
}

# Keeps each series sorted.
function add(row, state, name, time,    key, at) {
    key = row SUBSEP state SUBSEP name
    for (at = ++count[key]; at > 1 && series[key, at - 1] > time + 0; at--)
        series[key, at] = series[key, at - 1]
    series[key, at] = time + 0
}

# 0 if there are no samples.
function median(row, state, name,    key, n) {
    key = row SUBSEP state SUBSEP name
    n = count[key]
    return n ? (series[key, int((n + 1) / 2)] + series[key, int(n / 2) + 1]) / 2 : 0
}

# Sets ours, best, best_name, floor, ratio and fewest. Returns whether there is anything to show.
function compare(row, state,    names, n, i, time) {
    ours = median(row, state, "skua")
    floor = median(row, state, "(floor)")
    best = 0
    best_name = "-"
    n = split(contenders[row], names)
    for (i = 1; i <= n; i++) {
        if (i == 1 || count[row, state, names[i]] < fewest)
            fewest = count[row, state, names[i]] + 0
        time = median(row, state, names[i])
        if (names[i] != "skua" && time && (!best || time < best)) {
            best = time
            best_name = names[i]
        }
    }
    ratio = ours && best ? best / ours : 0
    return ours || best
}

function figure(value) {
    return sprintf(value >= 100 ? "%.0f" : value >= 10 ? "%.1f" : value >= 1 ? "%.2f" : "%.3f", value)
}

function show(row, time,    u) {
    u = unit[row]
    if (!time)
        return "-"
    return figure(u == "ns" ? time : u == "us" ? time / 1e3 : u == "ms" ? time / 1e6 : \
                  u == "/s" ? 1e9 / time : u == "M/s" ? 1e3 / time : size[row] / time)
}

function show_ratio() {
    return ratio ? sprintf("%.2fx", ratio) : "-"
}

function print_heading(first, last) {
    printf "%-38s %-5s %8s %9s %-12s %7s %7s %3s  %s\n", first, "", "Skua", "Best peer", "",
        "Floor", "Ratio", "n", last
}

function print_comparison(label, row, last) {
    printf "%-38s %-5s %8s %9s %-12s %7s %7s %3d%s\n", label, unit[row], show(row, ours),
        show(row, best), best_name, show(row, floor), show_ratio(), fewest, last ? "  " last : ""
}

function verdict(goal,    at_floor) {
    at_floor = ours && floor / ours >= OF_FLOOR
    if (goal == "floor")
        return !ours || !floor ? "" : at_floor ? "met" : "MISSED"
    if (!ratio)
        return ""
    if (ratio >= goal)
        return "met"
    return at_floor && best / goal < floor ? "met at the floor" : "MISSED"
}

function report_targets(state,    i, row, goal, result, shown) {
    for (i = 1; i <= row_count; i++) {
        if (!compare(row = rows[i], state))
            continue
        if (!shown++)
            print_heading("Cores " state, "Target")
        goal = state == "far" && (target[row] == "floor" || target[row] > 1) ? 1 : target[row]
        result = verdict(goal)
        print_comparison(title[row], row, sprintf("%-5s %s%s", goal == "floor" ? goal : goal "x",
            result, result && fewest < ENOUGH ? "?" : ""))
    }
    if (shown)
        print ""
}

# The time should grow with the size, and no faster.
function is_cliff(size_before, time_before, size_now, time_now) {
    return time_now > CLIFF * time_before * (size_before ? size_now / size_before : 1) ||
        time_now * CLIFF < time_before
}

function report_sweep(state,    i, row, last, last_time, heading, flags) {
    for (i = 1; i <= row_count; i++) {
        if (!compare(row = rows[i], state))
            continue
        if (test[row] != heading) {
            if (heading)
                print ""
            print_heading((heading = test[row]) ", cores " state, "Flags")
            last_time = 0
        }
        flags = ratio && ratio < 1 ? "BEHIND" : ""
        if (ours && last_time && is_cliff(size[last], last_time, size[row], ours))
            flags = flags (flags ? " " : "") "CLIFF"
        flagged += flags != ""
        print_comparison(sprintf("%d", size[row]), row, flags)
        if (ours) {
            last = row
            last_time = ours
        }
    }
    if (heading)
        print ""
}

# The state in which both sides have the most samples; failing that, all samples together.
function fullest_state(row,    in_near) {
    compare(row, "near")
    in_near = fewest
    compare(row, "far")
    return fewest > in_near ? "far" : in_near ? "near" : "any"
}

# Compares in that state, but never across states. Sets common_state.
function compare_alike(row) {
    common_state = fullest_state(row)
    if (common_state == "any")
        common_state = compare(row, "near") && ratio || !count[row, "far", "skua"] ? "near" : "far"
    return compare(row, common_state)
}

# Markdown: a line for each test, and a column for each size. A star marks far cores.
function report_grid(    i, j, row, columns, column_of, cells, names, lines, line, rule) {
    for (i = 1; i <= row_count; i++) {
        row = rows[i]
        if (!lines || test[row] != names[lines])
            names[++lines] = test[row]
        for (j = 1; j <= columns && column_of[j] != size[row]; j++)
            continue
        column_of[j] = size[row]
        columns += j > columns
        if (compare_alike(row))
            cells[lines, j] = show(row, ours) " " unit[row] (common_state == "far" ? "*" : "") \
                (ratio ? sprintf(ratio < 1 ? "<br>**%.2f**" : "<br>%.2f", ratio) : "")
    }
    for (j = 1; j <= columns; j++) {
        line = line " " column_of[j] " |"
        rule = rule "--:|"
    }
    printf "| Bytes |%s\n|---|%s\n", line, rule
    for (i = 1; i <= lines; i++) {
        line = "| `" names[i] "` |"
        for (j = 1; j <= columns; j++)
            line = line " " cells[i, j] " |"
        print line
    }
    print ""
}

# The rows in which Skua is behind a peer, the widest gap first.
function report_gaps(    i, row, gaps, gap, widest) {
    for (i = 1; i <= row_count; i++)
        if (compare_alike(row = rows[i]) && ratio && ratio < 1)
            gap[row] = ratio
    for (gaps = 0; ; gaps++) {
        widest = ""
        for (row in gap)
            if (!widest || gap[row] < gap[widest])
                widest = row
        if (!widest)
            break
        if (!gaps)
            print_heading("Behind a peer", "Cores")
        compare_alike(widest)
        print_comparison(widest, widest, common_state)
        delete gap[widest]
    }
    if (gaps)
        print ""
}

function report_demo(    i, row, format) {
    format = "%-26s %12s %14s %9s\n"
    printf format, "MPI between two cores", "Skua", "Open MPI's own", "Speed-up"
    for (i = 1; i <= row_count; i++) {
        row = rows[i]
        compare(row, fullest_state(row))
        printf format, title[row], show(row, ours) " " unit[row], show(row, best) " " unit[row],
            show_ratio()
    }
}

# The state in which the rows have more samples.
function commoner_state(    i, lead) {
    for (i = 1; i <= row_count; i++)
        lead += count[rows[i], "near", "skua"] - count[rows[i], "far", "skua"]
    return lead >= 0 ? "near" : "far"
}

# One test's curves, as a gnuplot command and its data. Sizes that lack a sample are left out.
function plot_test(name, state,    i, j, n, names, data, time, row, last) {
    for (i = 1; i <= row_count; i++)
        if (test[rows[i]] == name)
            last = rows[i]
    n = split(contenders[name], names)
    printf "set title '%s, cores %s'\nset ylabel '%s'\n", name, state, unit[last]
    printf "%s\nplot ", unit[last] ~ /\// ? "unset logscale y" : "set logscale y"
    for (j = 1; j <= n; j++) {
        printf "'-' with linespoints linewidth %d title '%s', ", names[j] == "skua" ? 3 : 1, names[j]
        for (i = 1; i <= row_count; i++)
            if (test[row = rows[i]] == name && size[row] && (time = median(row, state, names[j])))
                data = data size[row] " " show(row, time) "\n"
        data = data "e\n"
    }
    printf "\n%s", data
}

function report_plot(    i, panels, names) {
    for (i = 1; i <= row_count; i++)
        if (!panels || test[rows[i]] != names[panels])
            names[++panels] = test[rows[i]]
    printf "set terminal svg size 900,%d background 'white' font 'sans-serif,12'\n",
        360 * int((panels + 1) / 2)
    printf "set multiplot layout %d,%d\n", int((panels + 1) / 2), (panels > 1 ? 2 : 1)
    print "set logscale x 2; set xtics 16; set format x '%.0b %BB'; set grid"
    print "set key top left Left reverse; set pointsize 0.5"
    for (i = 1; i <= panels; i++)
        plot_test(names[i], commoner_state())
    print "unset multiplot"
}

END {
    if (mode == "plot") {
        report_plot()
        exit
    }
    if (mode == "demo") {
        report_demo()
        exit
    }
    if (mode == "grid")
        report_grid()
    for (s = 1; s in states; s++) {
        if (mode == "sweep")
            report_sweep(states[s])
        else if (mode == "targets")
            report_targets(states[s])
    }
    if (mode != "sweep")
        report_gaps()
    printf "Near: a line crosses in under %d ns. Dropped as the state changed: %d of %d samples.\n",
        near, dropped, samples
    printf "Medians; n is the fewest samples of any contender"
    if (mode == "sweep")
        printf ". Flagged: %d.\n", flagged
    else
        printf ", and ? marks fewer than %d.\n", ENOUGH
}
