# Prints the medians of two sides' benchmark results, and their ratios. A line of input is a side and Go's own line:
#   release static/text-2  5  201000000 ns/op  230000000 user-ns/op  90000000 B/op  800000 allocs/op

# Values are kept in order as they come, because not every awk can sort.
function add(key, value,    i) {
  for (i = ++count[key]; i > 1 && values[key, i - 1] > value; i--) values[key, i] = values[key, i - 1]
  values[key, i] = value
}

function median(key) { return (values[key, int((count[key] + 1) / 2)] + values[key, int(count[key] / 2) + 1]) / 2 }

function row(name, unit, figure, scale,    release, checkout) {
  release = median("release" SUBSEP name SUBSEP unit)
  checkout = median("checkout" SUBSEP name SUBSEP unit)
  printf "%-14s %-24s %9.0f %9.0f %6.2f%s\n", name, figure, release / scale, checkout / scale, checkout / release,
    unit != "ns/op" ? "" : checkout <= release ? "  at most 1: met" : "  at most 1: MISSED"
}

/ ns\/op/ {
  sub(/-[0-9]+$/, "", $2)
  if (!seen[$2]++) names[++rows] = $2
  for (field = 4; field < NF; field += 2) add($1 SUBSEP $2 SUBSEP $(field + 1), $field + 0)
}

END {
  if (rows == 0) { print "error: no benchmark ran" > "/dev/stderr"; exit 1 }
  printf "%-14s %-24s %9s %9s %6s  %s\n", "why --all", "Median", commit, "Checkout", "Ratio", "Target"
  for (i = 1; i <= rows; i++) {
    row(names[i], "ns/op", "Time (ms)", 1e6)
    row(names[i], "user-ns/op", "User CPU (ms)", 1e6)
    row(names[i], "B/op", "Allocated (MB)", 1e6)
    row(names[i], "allocs/op", "Allocations (thousands)", 1e3)
  }
}
