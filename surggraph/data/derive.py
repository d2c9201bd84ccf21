"""Labels that follow from other labels or from boxes, by the graph's definitions. A step uses no later step."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from surggraph.data.arrays import Array, Boxes, check_overlap
from surggraph.graph import KnowledgeGraph, Relation


class LabelDeriver:
    """Expands the stated labels to all labels of the graph.

    Args:
        stated_labels: the labels that a source gives states for. They are never derived.
        implied_labels: the labels that are off because an interval table does not list them. A labelled relation
            still turns such a concept on.
        box_classes: the concepts that a source gives boxes for.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        stated_labels: tuple[str, ...],
        implied_labels: tuple[str, ...],
        box_classes: tuple[str, ...],
    ) -> None:
        self.graph, self.box_classes = graph, box_classes
        self.stated_columns = np.array(graph.get_indices(stated_labels), int)
        self.implied_columns = np.array(graph.get_indices(implied_labels), int)
        given = {*stated_labels, *implied_labels}
        implications = [(c, r) for c, r in graph.implications if r in given and c not in stated_labels]
        concepts = graph.get_indices(concept for concept, _ in implications)
        self.concept_columns, self.group_starts = np.unique(np.array(concepts, int), return_index=True)
        self.relation_columns = np.array(graph.get_indices(relation for _, relation in implications), int)
        available = given | {concept for concept, _ in implications}
        self.exclusive_columns = [
            np.array(graph.get_indices(name for name in names if name in available), int)
            for names in graph.exclusive_kinds.values()
        ]
        self.relations: list[Relation] = []
        for relation in graph.relations.values():
            has_members = relation.derive == "all" and available.issuperset(relation.member_names)
            has_boxes = relation.derive == "overlap" and all({*box_classes} & {*m} for m in relation.members.values())
            if relation.name not in given and (has_members or has_boxes):
                self.relations.append(relation)
                available.add(relation.name)

    def derive(self, stated_values: Array, implied_mask: Array | None, boxes: Boxes | None, box_mask: Array) -> Array:
        """Map [T, stated_labels] to [T, graph.names]. NaN is unknown."""
        graph = self.graph
        values = np.full((len(stated_values), len(graph.names)), np.nan, np.float32)
        values[:, self.stated_columns] = stated_values
        if implied_mask is not None and len(self.implied_columns):
            values[np.ix_(implied_mask, self.implied_columns)] = 0
        if len(self.concept_columns):
            any_relation = _reduce_any(values.take(self.relation_columns, 1), self.group_starts)
            values[:, self.concept_columns] = np.fmax(any_relation, values[:, self.concept_columns])
        for columns in self.exclusive_columns:
            states = values[:, columns]
            values[:, columns] = np.where(np.isnan(states) & (states == 1).any(1, keepdims=True), 0, states)
        for relation in self.relations:
            column = graph.index[relation.name]
            if relation.derive == "all":
                members = values[:, graph.get_indices(relation.member_names)]
                values[:, [column]] = 1 - _reduce_any(1 - members, np.zeros(1, int))
            elif boxes is not None:
                is_member = [name in relation.member_names for name in self.box_classes]
                values[box_mask[:, is_member].all(1), column] = 0
                values[boxes.step[find_overlaps(graph, relation, boxes, boxes)], column] = 1
        return values


get_label_deriver = lru_cache(maxsize=16)(LabelDeriver)  # A stream needs one at every step.


def _reduce_any(values: Array, group_starts: Array) -> Array:
    """Return the maximum of each group of adjacent columns, or NaN if a column is unknown and none is on."""
    known_maximum = np.fmax.reduceat(values, group_starts, 1)
    return np.where(known_maximum > 0.5, known_maximum, np.maximum.reduceat(values, group_starts, 1))


def find_overlaps(graph: KnowledgeGraph, relation: Relation, anchors: Boxes, others: Boxes) -> Array:
    """Return the rows of `anchors` in the relation's first role that overlap a box of `others` in each other role."""
    first_role, *other_roles = (graph.get_indices(names) for names in relation.members.values())
    rows = np.flatnonzero(np.isin(anchors.concept, first_role))
    anchors, others = replace(anchors, features=None), replace(others, features=None)
    for role in other_roles:
        candidates, members = anchors[rows], others[np.isin(others.concept, role)]
        candidate_rows, member_rows = candidates.pair_by_step(members)
        first, second = candidates[candidate_rows], members[member_rows]
        is_other_object = (first.concept != second.concept) | (first.track != second.track)
        rows = rows[np.unique(candidate_rows[is_other_object & check_overlap(first.xywh, second.xywh)])]
    return rows
