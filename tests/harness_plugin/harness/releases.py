"""What the tests must do otherwise under lm-eval 0.5. `make test-next` runs them with it."""

from lm_eval.api.task import Task

IS_NEXT = hasattr(Task, "from_config")


def prompt_for_each_choice(prompts, ending):
    """The keys of a task like WinoGrande, given the fields that hold its prompts and their end."""
    if IS_NEXT:
        choice = f"{{{{[{ending}]}}}}"
        return {"doc_to_text": prompts, "doc_to_choice": choice, "multiple_inputs": True}
    return {"doc_to_text": "gold", "doc_to_choice": prompts, "doc_to_target": ending}
