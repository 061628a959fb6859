# No data. As pretrain.source, it switches pretraining off.
{}
