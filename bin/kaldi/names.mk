# The tools that can stand in for Kaldi's, under its names, in the folder of `nnetkit kaldi-path`.
TWINS := align-compiled am-adjust-priors am-copy am-info am-init average chain-compute-prob \
  chain-train compute compute-batch copy info init latgen-faster latgen-faster-parallel \
  xvector-compute
KALDI_NAMES := $(TWINS:%=nnet3-%) ivector-extract-online2
