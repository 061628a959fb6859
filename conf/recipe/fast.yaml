# The default: whatever measured best for accuracy in a given time. Its values are the defaults of
# scnet.training.recipe.Recipe, and it leaves the model as it is. Keys added here override them.
{}
