# A boot sector. It says "boot" on the serial port, waits while the second sector of a second disk
# starts with "w", copies itself to the second sector of its own disk, and powers off.
        .code16
        xor %ax, %ax
        mov %ax, %ds
        mov %ax, %es
        mov $0x7c00 + boot, %si
        call say
wait:   sti
        hlt
        mov $0x0201, %ax        # Read a sector.
        mov $0x7e00, %bx
        mov $0x81, %dx
        call disk
        cmpb $'w', 0x7e00
        je wait
        mov $0x0301, %ax        # Write one.
        mov $0x7c00, %bx
        mov $0x80, %dx
        call disk
        mov $0x7c00 + done, %si
        call say
        mov $0x604, %dx         # ACPI's power switch.
        mov $0x2000, %ax
        out %ax, %dx
halt:   jmp halt

disk:   mov $2, %cx
        int $0x13
        ret

say:    mov $0x3f8, %dx
        mov $5, %cx
        rep outsb
        ret

boot:   .ascii "boot\n"
done:   .ascii "done\n"
        .org 510
        .word 0xaa55
