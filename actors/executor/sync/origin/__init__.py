"""The origin of a synced copy: the user's checkout.

transfer    takes the first checkpoint by `scanning`, sends it out, and takes each later one in
branch      makes commits of the session's work alone, with nothing that `private_text` finds
pending     finds what of that work is not applied yet, and shows it as a diff
apply       applies it, through `merging`, `text_merge`, `changelogs` and `transaction`
commit      commits it too, with a `commit_message`
update      merges it with the checkout in the session's own copy, conflicts and all
cleanup     removes the branch and the refs afterwards
repository  runs git there without running what its configuration names; `attributes` stands in for `git add`
"""
