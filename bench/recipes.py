"""How coreutils and awk do the jobs on `orders`, by their queries' names.

Each is a script for bash, in which $1 and $2 are the inputs and `ordering` is GNU sort.
"""

BY_AMOUNT = "head -1 $1; tail -n +2 $1 | ordering -s -t, -k5,5nr"


def sort_and_join(field: int) -> str:
    by = "head -1 {0}; tail -n +2 {0} | ordering -t, -k{1},{1}"
    sides = f"<({by.format('$1', field)}) <({by.format('$2', 1)})"
    return f"join --header -t, -1 {field} -o 1.1,1.2,1.3,1.4,1.5,2.2,2.3 {sides}"


def look_up(field: int) -> str:
    remember = 'NR == FNR { gain[$1] = "," $2 "," $3; next }'
    return f"awk -F, '{remember} ${field} in gain {{ print $0 gain[${field}] }}' $2 $1"


COREUTILS_RECIPES = {
    "by-amount": f"{BY_AMOUNT} -k2,2",
    "gnu": "ordering -t, -k5,5nr -k2,2 $1",
    "largest": f"{BY_AMOUNT} | sed -n 1,100p",
    "join-customer": sort_and_join(4),
    "join-region": sort_and_join(3),
}

AWK_RECIPES = {
    "latest": "awk -F, 'NR != FNR { if (line[$4] == FNR) print; next }"
    " $2 > time[$4] { time[$4] = $2; line[$4] = FNR }' $1 $1",
    "join-customer": look_up(4),
    "join-region": look_up(3),
    "refunds": "awk -F, '$5 ~ /^-/ { n[$3]++ } END { for (k in n) print n[k] \"\\t\" k }' $1"
    " | ordering -k1,1nr -k2 | sed -n 1,10p",
}
