OVERWRITE_SECTIONS { .text : {
*(.text .text.*)
} }
