"""Three questions, kept apart.

Are these rows sound? `review` answers, with the checks that `examination` lists. Is the new model as good as what
bidders have? `gate` answers. What changes for bidders? `bids` answers.
"""
