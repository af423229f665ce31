"""The English word lists that enhanced dependencies use. `bundle` saves them in each model.

`LanguageRules` says what each list is for.
"""

from swiftjax.trees.graph import LanguageRules

_PREPOSITIONS = """
    about across after against along among around at behind beneath beside between beyond by during
    for from in inside into like near of off on onto over past through to toward towards under upon
    with within without
"""
_OTHER_FUNCTION_WORDS = """
    's a above all although an and another any anybody anyone anything as be because before below
    both but can could despite do down each either every everybody everyone everything get have he
    her his how i if it its itself may might must my neither no nobody none nor not nothing once one
    or our out per shall she should since so some somebody someone something than that the their
    there they this though unless until up we what whatever when where whether which while who
    whoever whom whose why will would yet you your
"""
_COMPOUND_MARKERS = """
    about_whether according_to along_with as_for as_if as_in as_of as_though as_to because_of
    depending_on depending_upon due_to except_for except_on except_that from_across from_among
    from_behind from_below from_outside from_over in_between in_case_of in_order_to instead_of
    next_to off_of on_whether out_of prior_to so_as_to so_that such_as such_that up_to
"""
_SUBJECT_CONTROL_VERBS = "guarantee offer pledge promise strike swear threaten vow"
_OBJECT_CONTROL_VERBS = """
    advise allow appoint assign authorise authorize cause challenge command compel convince direct
    empower enable encourage entitle forbid force hire induce inspire instruct invite oblige order
    permit persuade pressure prompt recommend remind require say suggest teach tell tempt urge warn
"""
_INDIRECT_OBJECT_VERBS = """
    advise allow ask beg cause convince instruct permit persuade remind teach tell trust urge warn
"""
_BRIDGE_VERBS = """
    admit agree announce argue assume believe bet claim confirm decide discover doubt expect fear
    feel figure find guess hear hope imagine insist know learn mention predict pretend realise
    realize reckon remember report say state suggest suppose suspect swear think understand wish
"""
_INTRANSITIVE_VERBS = """
    agree apologise apologize appear arise arrive be become behave belong care chat collapse come
    compete complain consist cry dance depart depend die disagree disappear dream dwell emerge exist
    fall flee glance go graduate grow happen hesitate insist kneel laugh lean lie listen live look
    object occur participate pray proceed react refer rely remain reply reside respond rest retire
    rise seem shout sit sleep smile sound speak stand stare stay struggle succeed swim talk travel
    vanish vote wait walk wander weep work
"""
_ADVERBIAL_NOUNS = """
    afternoon anywhere autumn century date day decade direction distance evening everywhere extent
    hour instant minute moment month morning night occasion period place point rate reason season
    second somewhere speed spring summer time way week weekend winter year
"""

ENGLISH = LanguageRules(
    function_words=sorted([*_PREPOSITIONS.split(), *_OTHER_FUNCTION_WORDS.split()]),
    compound_markers=_COMPOUND_MARKERS.split(),
    incomplete_markers=["according", "due", "instead", "next", "prior", "such"],
    subject_control_verbs=_SUBJECT_CONTROL_VERBS.split(),
    object_control_verbs=_OBJECT_CONTROL_VERBS.split(),
    indirect_object_verbs=_INDIRECT_OBJECT_VERBS.split(),
    bridge_verbs=_BRIDGE_VERBS.split(),
    intransitive_verbs=_INTRANSITIVE_VERBS.split(),
    adverbial_nouns=_ADVERBIAL_NOUNS.split(),
    prepositions=_PREPOSITIONS.split(),
)
