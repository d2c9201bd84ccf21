"""Define a procedure and cross-validate on it: new_procedure.py [LABEL_TABLES]"""

import sys

import surggraph as sg

graph = sg.load_graph(
    {
        "name": "appendectomy",
        "concepts": {
            "instrument": ["grasper", "sealer", "stapler"],
            "anatomy": ["appendix", "mesoappendix"],
        },
        "relations": {
            "lift_appendix": {"instrument": "grasper", "target": "appendix"},
            "divide_mesoappendix": {"instrument": "sealer", "target": "mesoappendix"},
            "staple_base": {"instrument": "stapler", "target": "appendix"},
        },
    }
)
operations = sg.read(graph, sys.argv[1]) if sys.argv[1:] else sg.simulate(graph, boxes=False)
print(sg.summarize(operations))
print(sg.cross_validate(graph, operations, folds=2))
