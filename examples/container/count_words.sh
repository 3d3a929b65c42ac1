#!/bin/sh
# Every program here is the image's, whatever the machine has installed.
tr -cs 'A-Za-z' '\n' <"$1" | tr 'A-Z' 'a-z' | sort | uniq -c | sort -rn >counts.txt
