"""The shortcuts that a run can do without. None of them changes a value."""

SHORTCUTS = {
    "early-stop": "do not expand a state in which the property is decided, or past its step bound",
    "view-skipping": "stop trying observations once every enabled action has a witness",
    "bracketing": "search wide threats for witnesses, and exclude actions only where it matters",
    "slicing": "leave out variables that affect neither the property, the policy nor any guard",
    "likely-first": "where the model does not fit, explore its likeliest runs too",
    "memory-sets": "bound a recurrent policy on a long horizon by sets of its states",
    "table": "take an environment's outcomes from its table P, once that is proved of its code",
    "score-cache": "ask the network once for each observation",
    "guard-index": "look guards up in tables, and precompute simple updates",
    "outcome-cache": "remember what commands do, alone and together, by the variables they read",
    "compact-indices": "number states and choices in 32 bits, while they are few enough",
    "core-solver": "solve in the core, rather than have Storm propose the values",
    "sparse-lu": "let a sparse LU propose the values where a large model mixes slowly",
    "depth-first": "sweep long cycles in the order of a depth-first search",
    "parallel-graphs": "find components and analyse graphs on all threads, rather than on one",
    "safety-search": "decide P<=0 and P>=1 from the visited states, up to the first violation",
    "box-search": "prove safety on boxes of states, where those are too many to list",
    "cell-sharing": "let neighbouring states share the bounds on boxes of real offsets",
    "linear-pieces": "bound real offsets on one feature by the network's linear pieces along it",
    "rough-bounds": "try cheap, loose bounds on real offsets before the close ones",
}
OFF_WHEN_EXHAUSTIVE = ("early-stop", "view-skipping", "bracketing", "slicing")
