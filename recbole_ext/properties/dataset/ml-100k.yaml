# Ratings become behaviors, which TDBSR reads. Every event is still a target, so the split is
# RecBole's leave-one-out for every model; --target_behavior=like predicts high ratings only.
rating_behaviors: {dislike: "[1,3)", neutral: "[3,4)", like: "[4,5]"}
target_behavior: ~
