# Speech for the toy model, whose phones are tones.

# tones SOUNDS: bare samples at 8 kHz. Each of AEIOU is 0.12 s of its tone, and a dot is silence.
# VOICE has other tones for them, in Hz.
tones() {
  LC_ALL=C awk -v sounds="$1" -v voice="${VOICE:-400 800 1400 2200 3200}" 'BEGIN {
    split(voice, hertz)
    for (s = 1; s <= length(sounds); s++) for (i = 0; i < 960; i++) {
      x = (65536 + int(3000 * sin(6.283185 * hertz[index("AEIOU", substr(sounds, s, 1))] * i / 8000))) % 65536
      printf "\\x%02x\\x%02x", x % 256, x / 256
    }
  }' | { printf '%b' "$(cat)"; }
}

le32() { printf '%b' "$(printf '\\x%02x' $(($1 & 255)) $(($1 >> 8 & 255)) $(($1 >> 16 & 255)) $(($1 >> 24)))"; }

# wav_header BYTES
wav_header() {
  printf RIFF && le32 $(($1 + 36)) && printf 'WAVEfmt \20\0\0\0\1\0\1\0'
  le32 8000 && le32 16000 && printf '\2\0\20\0data' && le32 "$1"
}

# say SOUNDS FILE
say() { { wav_header $((1920 * ${#1})) && tones "$1"; } >"$2"; }
