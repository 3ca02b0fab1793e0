#!/usr/bin/env bash
# Prints the demo's xconfig, for features of DIM columns.
# Usage: print-config.sh DIM

dim=$1
bands=$(((dim + 1) / 2))

cat <<END
input name=input dim=$dim
# BatchNorm gives each feature mean 0 and variance 1.
batchnorm-component name=norm
# LengthsPad centres each word in 64 frames, so that the rest sees pictures of one size.
lengths-pad-layer name=pad target-length=64 side=both overflow=truncate
# A convolution halves the bands, Gather halves the frames, and SpatialBN normalises each filter.
conv-layer name=conv num-filters-out=8 height-in=$dim height-out=$bands height-subsample-out=2 time-offsets=-1,0,1 height-offsets=-1,0,1
gather-layer name=halve mode=time indices=$(seq -s , 0 2 63)
noconv-spatialbn-relu-layer name=filters height-in=$bands
relu-layer name=tdnn dim=64 input=Append(-4,-2,0,2,4)
# Reduce keeps each unit's strongest response in the word, and Normalize fixes that vector's length.
reduce-layer name=pool op=max
renorm-component name=embedding
output-layer name=output dim=10
END
