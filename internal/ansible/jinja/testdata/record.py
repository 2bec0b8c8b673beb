#!/usr/bin/env python3
"""usage: record.py COUNT [SEED] > answers.jsonl

Prints what ansible-core 2.20 makes of each line of everyday.txt, and of COUNT
generated templates. Run it with a Python that can import ansible. To compare
another set, give its file to "go test -answers FILE".
"""
import json
import os
import random
import sys
import warnings
from pathlib import Path

# Each type's forms. <T>, <N>, <B>, <L>, <M> and <A> stand for text, a number, a
# boolean, a list, a mapping and any of these.
LEAVES = {
    "T": "name padded empty digits word cidr path accented indirect tags.env 'web' '.' '' 'gate2' '-3.7' 'a,b'".split(),
    "N": "slot minus zero half 1 3 10 0.1 tags.tier".split(),
    "B": "on off true False".split(),
    "L": "gates numbers none_yet nested nics".split(),
    "M": "tags more nics[0]".split(),
    "A": "nothing missing dangling tags.absent".split(),
}
FORMS = {
    "T": """<T> ~ <A>; <T> + <T>; <T> * <N>; <T>[<N>]; <T>[<N>:]; <T>[:<N>]; <T>[<N>:<N>:<N>]; <T>[::-1]; <A> | string;
        <T> | lower; <T> | upper; <T> | capitalize; <T> | title; <T> | trim; <T> | trim(<T>); <T> | replace(<T>, <T>);
        <T> | replace(<T>, <T>, <N>); <T> | basename; <T> | dirname; <T> | quote; <T> | b64encode; <T> | reverse; <T> | first;
        <T> | last; <T> | regex_escape; <T> | regex_replace(<R>, <S>); <T> | regex_replace(<R>, <S>, ignorecase=true, count=<N>);
        <T> | regex_search(<R>); <L> | join(<T>); <L> | join; <T>.join(<L>); <T>.lower(); <T>.upper(); <T>.capitalize();
        <T>.strip(); <T>.lstrip(<T>); <T>.rstrip(<T>); <T>.replace(<T>, <T>); <T>.zfill(<N>); <T>.removeprefix(<T>);
        <T>.removesuffix(<T>); '%s-%02d' % (<A>, <N>); '%4s' % <A>; '%s:%s' | format(<A>, <A>); '{}.{:3}'.format(<A>, <A>);
        '{1}{0:04d}'.format(<N>, <T>); [<T>, <T>] | path_join""",
    "N": """<N> + <N>; <N> - <N>; <N> * <N>; <N> / <N>; <N> // <N>; <N> % <N>; <N> ** slot; -<N>; <A> | int; <T> | int(<N>);
        <A> | float; <N> | abs; <N> | round; <N> | round(1); <N> | round(0, 'ceil'); <N> | round(1, 'floor'); <A> | length;
        <L> | sum; <T>.find(<T>); <T>.count(<T>); <L>.index(<A>)""",
    "B": """<A> == <A>; <A> != <A>; <N> < <N>; <T> >= <T>; <L> <= <L>; <A> in <L>; <T> in <T>; <T> not in <M>; not <A>;
        <A> | bool; <A> is defined; <A> is undefined; <A> is none; <A> is string; <A> is number; <A> is integer; <A> is float;
        <A> is boolean; <A> is true; <A> is false; <A> is mapping; <A> is sequence; <A> is iterable; <A> is truthy; <A> is falsy;
        <N> is even; <N> is odd; <N> is gt(<N>); <T> is match(<R>); <T> is search(<R>); <T> is not regex(<R>, ignorecase=true);
        <L> is contains(<A>); <L> is any; <L> is all; gates is superset([<T>]); [<T>] is subset(gates); <T> is version(<T>, '<');
        <T>.startswith(<T>); <T>.endswith((<T>, <T>)); <T>.isdigit()""",
    "L": """[<A>, <A>]; <L> + <L>; <L> * <N>; <L>[<N>:<N>]; <L>[::<N>]; <T>.split(); <T>.split(<T>); <T>.split(None, <N>);
        <T>.rsplit(<T>, <N>); <T>.rsplit(); <T> | split(<T>); <T>.partition(<T>) | list; <T>.rpartition(<T>) | list;
        <T> | regex_findall(<R>); <A> | list; <L> | sort; <L> | sort(true, true); <L> | unique; <L> | reverse | list; <L> | flatten;
        <L> | flatten(1); <L> | map('upper') | list; <L> | map('int') | list; <L> | map(attribute='name') | list; <L> | select | list;
        <L> | select('match', <R>) | list; <L> | reject('eq', <A>) | list; <L> | select('in', <L>) | list;
        nics | selectattr('mtu', '>', <N>) | list; nics | rejectattr('name', 'search', <R>) | list; <M> | dict2items;
        <M>.keys() | list; <M>.values() | list; range(<N>) | list""",
    "M": "{<T>: <A>}; <M> | combine(<M>); <M> | combine(<M>, recursive=true); <M> | dict2items | items2dict",
    "A": """<A> if <B> else <A>; <A> or <A>; <A> and <A>; <A> | default(<A>); <A> | default(<A>, true); <A> | ternary(<A>, <A>);
        <A> | mandatory; <L>[<N>]; <M>[<T>]; <L> | first; <L> | last; <L> | min; <L> | max; <M>.get(<T>); <M>.get('env', <A>)""",
}
TEXTS = {
    "R": r"'\d+' '^(\w+)' '(.)\.' '[a-e]*' 'E|b' '\s*' '(x)?$' '(.*)' '\b'".split(),
    "S": r"'' '_' '[\1]' '\g<0>\g<0>'".split(),
}


def generate(rng, kind, depth):
    if kind in TEXTS:
        return rng.choice(TEXTS[kind])
    if rng.random() < (0.8 if kind == "A" else 0.04):  # now and then, the wrong type
        kind = rng.choice("TTNBLMA")
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES[kind])
    text = rng.choice(FORMS[kind].split(";")).strip()
    for hole in "TNBLMARS":
        parts = text.split(f"<{hole}>")
        text = parts[0]
        for part in parts[1:]:
            inner = generate(rng, hole, rng.randrange(depth))
            text += (f"({inner})" if " " in inner and rng.random() < 0.85 else inner) + part
    return text


def main():
    warnings.simplefilter("ignore")
    os.environ.update(HOME="/home/user", ANSIBLE_LOCAL_TEMP=os.environ.get("TMPDIR", "/tmp"), ANSIBLE_DEPRECATION_WARNINGS="0")
    from ansible.plugins.loader import init_plugin_loader
    init_plugin_loader()
    from ansible.errors import AnsibleError, AnsibleUndefinedVariable, AnsibleValueOmittedError
    from ansible.parsing.dataloader import DataLoader
    from ansible.template import Templar, trust_as_template

    here, loader = Path(__file__).parent, DataLoader()
    variables = loader.load(trust_as_template((here / "variables.json").read_text()))
    templar = Templar(loader, {**variables, "vars": variables})
    rng = random.Random(int(sys.argv[2]) if len(sys.argv) > 2 else 1)
    everyday = [line.replace("\\n", "\n") if "'a\\nb'" not in line else line for line in (here / "everyday.txt").read_text().splitlines()]
    generated = ["{{ %s }}" % generate(rng, rng.choice("TTNBBLA"), 3) for _ in range(int(sys.argv[1]))]
    for text in dict.fromkeys(everyday + generated):
        is_template = any(tag in text for tag in ("{{", "{%", "{#"))
        answer = {"template" if is_template else "expression": text}
        if text in everyday:
            answer["everyday"] = True
        try:
            value = (templar.template if is_template else templar.evaluate_expression)(trust_as_template(text))
            answer["value"] = json.loads(json.dumps(value, allow_nan=False))
        except AnsibleValueOmittedError:
            answer["error"] = "omitted"
        except AnsibleUndefinedVariable:
            answer["error"] = "undefined"
        except (AnsibleError, TypeError, ValueError):
            answer["error"] = "other"
        print(json.dumps(answer, ensure_ascii=False))


if __name__ == "__main__":
    main()
