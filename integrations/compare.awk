# Compares what `cargo test` printed under each backend: `from` names the backend of each file, or
# is `switch` for the log of extfold-switch.
#
# Whatever is not seen to pass under extfold has failed, unless it is ignored or fails under stock
# Cranelift too. Then it is skipped, and shown.

from == "switch" {
    if ($1 == "compiled") {
        functions++
        users += !seen[$0]++
    } else {
        fail("strict mode " $0)
    }
    next
}

$1 == "Running" { suite = $2 == "unittests" ? $3 : $2 }
$1 == "Doc-tests" { suite = "doc" }
/^running [0-9]+ tests?$/ { unfinished[from] += $2 }

/^test .* \.\.\. (ok|FAILED|ignored)/ {
    at = index($0, " ... ")
    name = suite " " substr($0, 6, at - 6)
    if (!known[name]++) names[++count] = name
    split(substr($0, at + 5), words, /[ ,]/)
    outcome[from, name] = words[1]
    unfinished[from]--
}

function fail(message) {
    print "FAILED " message
    failed++
}

END {
    for (n = 1; n <= count; n++) {
        name = names[n]
        ours = outcome["extfold", name]
        if (ours == "ok") {
            passed++
        } else if (ours != "" && ours == outcome["cranelift", name]) {
            print "skipped " name ", which " (ours == "ignored" ? "is ignored" : "fails under stock too")
            skipped++
        } else {
            fail(name (ours == "" ? ", which did not finish" : ""))
        }
    }
    if (unfinished["cranelift"]) fail(unfinished["cranelift"] " tests did not finish under stock")
    if (!passed) fail("no test passed")
    if (!functions) fail("no test reached extfold")
    printf "extfold compiled %d functions for %d of the tests\n", functions, users
    printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
    exit failed != 0
}
