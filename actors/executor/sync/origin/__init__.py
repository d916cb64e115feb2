"""The origin of a synced copy: the user's checkout.

transfer    takes the first checkpoint, sends it out, and takes each later one in
branch      makes commits of the session's work alone, with nothing that `private_text` finds
apply       shows that work as a diff, or applies it through `merging` and `transaction`
repository  runs git there without running what its configuration names; `attributes` stands in for `git add`
"""
