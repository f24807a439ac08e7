# Makes man pages in the directory `out` from one public header: one for each "---- Section ----",
# named for its first function, and one named for the header that lists them. It relies on the
# headers' form: a blank line ends a group of declarations, and a comment comes before what it
# describes, or after a member on its line.

function escape(text) {
    gsub(/\\/, "\\e", text)
    return text ~ /^[.']/ ? "\\&" text : text
}

function code(text) {
    text = escape(text)
    gsub(/-/, "\\-", text)
    return "\\fB" text "\\fR\n"
}

function prose(text) {
    if (text == "")
        return ""
    gsub(/(skua|SKUA)_[A-Za-z0-9_]+/, "\\fB&\\fR", text)
    return text
}

function comment_line(line) {
    sub(/\*\/ *$/, "", line)
    sub(/^ *(\/\*\*?<?|\*) */, "", line)
    sub(/ +$/, "", line)
    return line == "" ? "" : escape(line) "\n"
}

function note_name(name, is_function) {
    if (name in noted)
        return
    noted[name] = 1
    names[sections] = names[sections] " " name
    if (is_function && page[sections] == "")
        page[sections] = name
}

function declare(text) {
    if (text !~ /^(typedef|#define)/ && match(text, /skua_[a-z0-9_]+\(/))
        note_name(substr(text, RSTART, RLENGTH - 1), 1)
    else if (match(text, /skua_[a-z0-9_]+(\(|\)\(|;$| \{$)/)) {
        name = substr(text, RSTART, RLENGTH)
        sub(/[^a-z0-9_].*/, "", name)
        note_name(name, 0)
    }
    sub(/ \{$/, " { ... }", text)
    group = group (group == "" ? "" : ".br\n") code(text)
}

function end_group(    inside) {
    inside = prose(about) members
    if (group != "")
        body[sections] = body[sections] ".PP\n" group (inside == "" ? "" : ".RS 4\n" inside ".RE\n")
    group = about = members = ""
}

function begin_page(file, title, all_names, purpose) {
    printf ".TH %s 3 %s \"Skua %s\" Skua\n.nh\n.ad l\n", toupper(title), date, version > file
    printf ".SH NAME\n%s \\- %s\n", all_names, purpose > file
    printf ".SH SYNOPSIS\n.B #include <%s>\n.PP\nCompile and link with\n%s", header,
        code("$(pkg-config --cflags --libs " package ")") > file
}

function write_section(i,    file, list, count, j, all_names) {
    file = out "/" page[i] ".3"
    all_names = substr(names[i], 2)
    count = split(all_names, list, " ")
    gsub(/ /, ", ", all_names)
    begin_page(file, page[i], all_names, title[i])
    printf ".SH DESCRIPTION\n%s.SH NOTES\n%s", substr(body[i], 5), prose(rules) > file
    printf ".SH SEE ALSO\n.BR %s (3),\n.BR skua (7)\n", header > file
    for (j = 1; j <= count; j++)
        if (list[j] != page[i])
            print page[i], list[j]
}

function write_index(    file, i) {
    file = out "/" header ".3"
    begin_page(file, header, header, purpose)
    printf ".SH DESCRIPTION\n%s.SH SEE ALSO\n", prose(rules) > file
    for (i = 0; i <= sections; i++)
        if (page[i] != "")
            printf ".TP\n.BR %s (3)\n%s\n", page[i], title[i] > file
}

BEGIN {
    sections = 0
}

FNR == 1 {
    header = FILENAME
    sub(/.*\//, "", header)
    package = header ~ /subnet/ ? "skua-subnet" : "skua"
    purpose = comment_line($0)
    sub(/\.?\n/, "", purpose)
    title[0] = purpose
    in_preamble = 1
    next
}

in_preamble {
    in_preamble = $0 !~ /\*\//
    rules = rules ($0 == " *" && rules != "" ? ".PP\n" : comment_line($0))
    next
}

/^#(if|endif|include)|^#define [A-Z_]+_H$|^extern "C"|^}$/ {
    next
}

/^\/\* ---- .* ---- \*\/$/ {
    end_group()
    title[++sections] = substr($0, 9, length($0) - 16)
    next
}

in_comment || /^ *\/\*/ {
    if (!in_comment && !in_braces)
        end_group()
    in_comment = $0 !~ /\*\//
    if (in_braces)
        about_member = about_member comment_line($0)
    else
        about = about comment_line($0)
    next
}

/^$/ {
    if (!in_braces)
        end_group()
    next
}

in_braces && /^}/ {
    in_braces = 0
    next
}

{
    line = $0
    if (match(line, / *\/\*\*</)) {
        about_member = about_member comment_line(substr(line, RSTART))
        line = substr(line, 1, RSTART - 1)
    }
    sub(/^ +/, "", line)
    statement = statement (statement == "" ? "" : " ") line
    if (gsub(/\(/, "(", statement) > gsub(/\)/, ")", statement))
        next
    if (in_braces)
        members = members (about_member == "" ? ".PP\n" : ".TP 4\n") code(statement) prose(about_member)
    else
        declare(statement)
    in_braces = in_braces || statement ~ /\{$/
    statement = about_member = ""
}

END {
    end_group()
    for (i = 0; i <= sections; i++)
        if (page[i] != "")
            write_section(i)
    write_index()
}
